"""The commands that an operator may queue, and the checks on a request for one."""

from collections.abc import Sequence

from flycube_bus import dictionary
from flycube_bus.fields import Command, Field
from flycube_ground import views
from flycube_payload.errors import InputError

MAX_WAIT_S = 30 * 86_400
BUILT_IN = {command.name: command for command in dictionary.COMMANDS}


def _argument_spec(field: Field) -> views.ArgumentSpec:
    return views.ArgumentSpec(
        name=field.name,
        kind="text" if field.is_text else "choice" if field.choices else "integer",
        low=field.low,
        high=field.size if field.is_text else field.high,
        choices=list(field.choices),
    )


class Catalogue:
    def __init__(self, extension: Sequence[Command]) -> None:
        self._commands = BUILT_IN | {command.name: command for command in extension}
        # It is for the modem, and the station sends it by itself.
        del self._commands["doppler"]

    def specs(self) -> list[views.CommandSpec]:
        return [
            views.CommandSpec(
                name=command.name,
                summary=command.summary,
                hazardous=command.hazardous,
                args=[_argument_spec(field) for field in command.args],
            )
            for command in self._commands.values()
        ]

    def resolve(self, name: str, args: dict[str, int | str]) -> tuple[Command, list[int | str]]:
        """The command, and its checked arguments in order."""
        command = self._commands.get(name)
        if command is None:
            raise InputError(f"There is no command {name!r}. Choose: {', '.join(self._commands)}.")
        names = [field.name for field in command.args]
        if set(args) != set(names):
            raise InputError(f"{name} takes {', '.join(names) or 'no arguments'}.")
        values = [args[name] for name in names]
        try:
            command.pack_args(values)
        except ValueError as error:
            raise InputError(f"{error}.") from None
        return command, values

    def check(self, request: views.CommandRequest, now_utc_s: float) -> None:
        command, _ = self.resolve(request.name, request.args)
        if command.hazardous and not request.confirmed:
            raise InputError(f"{command.name} is hazardous, so it must be confirmed.")
        if not 0 < request.expires_in_s <= MAX_WAIT_S:
            raise InputError(f"expires_in_s must be above 0 and at most {MAX_WAIT_S} (30 days).")
        if request.at_utc_s is None:
            return
        if not now_utc_s < request.at_utc_s <= dictionary.UTC_S.high:
            raise InputError("The time to run at must be in the future, and before the year 2106.")
        if command.name == "tx_inhibit":
            raise InputError("tx_inhibit cannot be timed.")
