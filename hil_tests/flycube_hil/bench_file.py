"""The bench file: which boards are real, where they are, and whether they may transmit."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from flycube_bus import settings as board_settings
from flycube_payload.errors import InputError
from flycube_payload.settings_errors import explain
from flycube_payload.toml_files import read_toml, written_path

FORMAT_VERSION = 1
#: The name that the udev rule gives the board's data port.
PI_PORT = "/dev/flycube"

_Text = Annotated[str, Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class BenchRadio(_Table):
    load: Literal["antenna", "dummy-load"] | None = None
    frequency_khz: int | None = None
    tx_power_dbm: int | None = None
    call_sign: str | None = None
    en_rf_on: Literal["low", "high"] | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """Those that were named, as board settings."""
        return self.model_dump(exclude={"load"}, exclude_none=True)

    @model_validator(mode="after")
    def _a_board_takes_them(self) -> Self:
        board_settings.resolve({"role": "ground", "node_id": 0} | self.settings)
        return self


class BenchNode(_Table):
    """With `ssh`, every path is the Pi's, and a relative one starts at the user's home."""

    id: SkipJsonSchema[int] = Field(ge=0, le=254)
    port: _Text = PI_PORT
    ssh: _Text | None = None
    ssh_options: list[str] = []
    root: _Text = "flycube"
    drive: _Text | None = None
    #: An interpreter on the Pi that already has FLyCube's dependencies.
    python: _Text | None = None

    @field_validator("ssh")
    @classmethod
    def _is_no_option(cls, destination: str | None) -> str | None:
        if destination and destination.startswith("-"):
            raise ValueError('a destination cannot start with "-"; options go in ssh_options')
        return destination

    @field_validator("root")
    @classmethod
    def _starts_at_home(cls, root: str) -> str:
        # Remote words are quoted, so no shell expands the tilde.
        return root.removeprefix("~/")

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if self.ssh is None and "port" not in self.model_fields_set:
            raise ValueError("give the board's port, or the ssh destination of its Pi")
        if self.ssh is None and (
            unused := self.model_fields_set & {"ssh_options", "root", "python"}
        ):
            raise ValueError(f"{min(unused)} is for a Pi, so it needs ssh")
        return self


class BenchFile(_Table):
    format_version: Literal[1] = 1
    keys: Path
    radio: BenchRadio = BenchRadio()
    nodes: dict[int, BenchNode] = Field(min_length=1)

    @property
    def radio_options(self) -> list[str]:
        """KEY=VALUE for flashing. A board keeps earlier settings, so silence means no call sign."""
        radio = self.radio.settings if self.may_transmit else {"call_sign": ""}
        return [f"{name}={value}" for name, value in radio.items()]

    @property
    def may_transmit(self) -> bool:
        return self.radio.load is not None and self.radio.frequency_khz is not None

    @field_validator("nodes", mode="before")
    @classmethod
    def _nodes_know_their_ids(cls, nodes: Any) -> Any:
        if not isinstance(nodes, dict):
            return nodes
        return {
            key: node | {"id": key} if isinstance(node, dict) else node
            for key, node in nodes.items()
        }

    @model_validator(mode="after")
    def _boards_differ(self) -> Self:
        seen: dict[tuple[str | None, ...], int] = {}
        for node in self.nodes.values():
            first = seen.setdefault((node.ssh, *node.ssh_options, node.port), node.id)
            if first != node.id:
                raise ValueError(f"nodes {first} and {node.id} have the same port, {node.port}")
        return self


def load_bench(path: Path | str) -> BenchFile:
    path = Path(path)
    document = read_toml(path, "bench file", FORMAT_VERSION)
    try:
        bench = BenchFile.model_validate(document)
    except ValidationError as error:
        lines = explain(error, BenchFile)
        raise InputError(f"The bench file {path} cannot be used.\n{lines}") from None
    return _anchored(bench, path.absolute().parent)


def _anchored(bench: BenchFile, folder: Path) -> BenchFile:
    def anchor(node: BenchNode) -> BenchNode:
        if node.ssh or node.drive is None:
            return node
        drive = written_path(node.drive, f"nodes.{node.id}.drive", folder)
        return node.model_copy(update={"drive": str(drive)})

    nodes = {node_id: anchor(node) for node_id, node in sorted(bench.nodes.items())}
    keys = written_path(str(bench.keys), "keys", folder)
    return bench.model_copy(update={"keys": keys, "nodes": nodes})
