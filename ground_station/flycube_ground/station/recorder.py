"""Puts frames, beacons and telemetry in the archive."""

from collections.abc import Callable, Collection

from flycube_ground import views
from flycube_ground.archive import Archive, Frame, Sample
from flycube_payload.link.commander import Beacon
from flycube_payload.link.endpoint import Endpoint


class Recorder:
    def __init__(
        self,
        endpoint: Endpoint,
        archive: Archive,
        satellite_ids: Collection[int],
        utc_s: Callable[[], float],
    ) -> None:
        self._endpoint = endpoint
        self._archive = archive
        self._satellite_ids = satellite_ids
        self._utc_s = utc_s
        self._snr_db: dict[int, float] = {}
        #: (resets, uptime in seconds) as last archived.
        self._ages: dict[int, tuple[views.Value, views.Value]] = {}
        #: When each satellite last sent something that cannot have been a recording.
        self.answered_utc_s: dict[int, float] = {}
        # What one read of the modem brings is one transaction, so a backlog makes filing cheaper.
        self._frames: list[Frame] = []
        self._samples: list[Sample] = []
        endpoint.port.tap = self._add_frame
        endpoint.port.on_fed = self._file
        endpoint.commander.on_beacon = self._add_beacon

    def close(self) -> None:
        port = self._endpoint.port
        port.tap = port.on_fed = self._endpoint.commander.on_beacon = None

    def event(self, node_id: int | None, kind: str, text: str) -> None:
        self._archive.add_event(self._utc_s(), node_id, kind, text)

    def answered(self, node_id: int) -> None:
        self.answered_utc_s[node_id] = self._utc_s()

    def add_telemetry(self, node_id: int, values: dict[str, views.Value]) -> None:
        self._add_sample(node_id, values)
        self._file()

    def _add_sample(self, node_id: int, values: dict[str, views.Value]) -> None:
        self.answered(node_id)
        self._ages[node_id] = (values.get("resets"), values.get("uptime_s"))
        with_snr = values | {"snr_db": self._snr_db.get(node_id)}
        self._samples.append((self._utc_s(), node_id, with_snr))

    def _add_frame(self, frame: bytes, snr_db: float | None) -> None:
        self._frames.append((self._utc_s(), "up" if snr_db is None else "down", frame, snr_db))
        if snr_db is None:
            # Nothing reaches the air before it is on record.
            self._file()
        else:
            self._snr_db[frame[1]] = snr_db

    def _file(self) -> None:
        if self._frames or self._samples:
            frames, samples, self._frames, self._samples = self._frames, self._samples, [], []
            self._archive.add_many(frames, samples)

    def _add_beacon(self, beacon: Beacon) -> None:
        """A beacon that may be a recording stays a raw frame."""
        resets, uptime_s = self._ages.get(beacon.node_id, (None, 0))
        outdated = beacon.values["resets"] == resets and beacon.values["uptime_s"] < uptime_s
        if beacon.confirmed and not outdated and beacon.node_id in self._satellite_ids:
            self._add_sample(beacon.node_id, beacon.values)
