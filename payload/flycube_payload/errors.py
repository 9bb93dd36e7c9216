"""The error that is the user's to mend."""


class InputError(Exception):
    """A bad file, setting or device. The message names the cause and is shown alone."""
