"""The errors that are the user's to mend."""


class InputError(Exception):
    """A bad file, setting or device. The message names the cause and is shown alone."""


class NewerFormat(InputError):
    """A later release wrote the file. It is not damaged, so nothing may replace it."""


def refuse_newer(origin: object, found: object, newest: int) -> None:
    """Call before reading or writing anything else. `origin` starts the message."""
    if isinstance(found, int) and found > newest:
        raise NewerFormat(
            f"{origin} has format {found}; this release reads {newest}. Upgrade FLyCube."
        )


class StoreFull(Exception):
    """The disk or the quota refused a write. The transaction was undone."""
