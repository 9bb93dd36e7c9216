"""Who can hear whom, how strongly and how late."""

from bisect import bisect_right
from typing import NamedTuple, Protocol

from flycube_hil.link_settings import LinkSettings


class Path(NamedTuple):
    signal_dbm: float
    delay_s: float


class Geometry(Protocol):
    def path(self, sender: int, receiver: int, mission_time_s: float) -> Path | None:
        """None when nothing of the sender reaches the receiver."""


class Bench:
    """Everything within a metre or so, behind scripted windows and a scripted attenuator."""

    def __init__(self, link: LinkSettings) -> None:
        self._windows = link.windows
        self._points = link.signal_dbm
        self._ends = [Path(self._points[end][1], 3e-9) for end in (0, -1)]

    def path(self, sender: int, receiver: int, mission_time_s: float) -> Path | None:
        if self._windows and not any(
            window.joins(sender, receiver, mission_time_s) for window in self._windows
        ):
            return None
        if mission_time_s >= self._points[-1][0]:
            return self._ends[1]
        index = bisect_right(self._points, mission_time_s, key=lambda point: point[0])
        if index == 0:
            return self._ends[0]
        (before_s, before_dbm), (after_s, after_dbm) = self._points[index - 1 : index + 1]
        share = (mission_time_s - before_s) / (after_s - before_s)
        return self._ends[0]._replace(signal_dbm=before_dbm + share * (after_dbm - before_dbm))
