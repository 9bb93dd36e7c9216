"""What an outside observer saw of a mission. Times are seconds of mission time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from flycube_hil.battery import BatteryHistory
from flycube_payload.node import Weights


@dataclass(frozen=True)
class Round:
    number: int
    mission_time_s: float
    bytes_on_air: int
    #: None in a timing-only run.
    accuracy: float | None
    contributors: tuple[int, ...]


@dataclass(frozen=True)
class Note:
    node_id: int
    mission_time_s: float
    text: str


class Logbook:
    """Every fidelity reports here, so that all are accounted for alike."""

    def __init__(
        self,
        score: Callable[[Weights], float | None] | None,
        on_change: Callable[["Logbook"], None] = lambda logbook: None,
        score_every: int = 1,
        keeps_model: bool = False,
    ) -> None:
        self._keeps_model = keeps_model
        #: A copy of the model of the last round that was scored, or with `keeps_model`, closed.
        self.last_model: Weights = {}
        self._score = score
        self._on_change = on_change
        self._score_every = score_every
        self.now_s = 0.0
        #: When each round closed, and below, those that were scored.
        self.closings_s: list[float] = []
        self.bytes_on_air = 0
        self.bytes_by_node: Counter[int] = Counter()
        self.rounds: list[Round] = []
        self.notes: list[Note] = []
        #: Empty unless the supply is limited and simulated.
        self.batteries: dict[int, BatteryHistory] = {}
        self.sending: defaultdict[int, list[tuple[float, float]]] = defaultdict(list)
        self.computing: defaultdict[tuple[int, str], list[tuple[float, float]]] = defaultdict(list)

    def advance(self, now_s: float) -> None:
        self.now_s = now_s
        self._on_change(self)

    def sent(self, node_id: int, start_s: float, end_s: float, size: int) -> None:
        self.sending[node_id].append((start_s, end_s))
        self.bytes_by_node[node_id] += size
        self.bytes_on_air += size

    def computed(self, node_id: int, activity: str, start_s: float, end_s: float) -> None:
        self.computing[node_id, activity].append((start_s, end_s))

    def round_closed(
        self,
        number: int,
        time_s: float,
        weights: Callable[[], Weights],
        contributors: Sequence[int],
    ) -> None:
        self.closings_s.append(time_s)
        is_scored = number % self._score_every == 0
        if self._score and (is_scored or self._keeps_model):
            self.last_model = {name: tensor.copy() for name, tensor in weights().items()}
        if is_scored:
            accuracy = self._score(self.last_model) if self._score else None
            self.rounds.append(
                Round(number, time_s, self.bytes_on_air, accuracy, tuple(contributors))
            )
        self.advance(time_s)

    def noted(self, node_id: int, time_s: float, text: str) -> None:
        self.notes.append(Note(node_id, time_s, text))
