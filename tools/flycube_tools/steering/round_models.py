"""The station's files of each round's model: where they are, how many are kept, and their score."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from flycube_payload.errors import InputError
from flycube_tools.journal import round_path
from flycube_tools.run_folder import MODEL_FILE
from flycube_tools.steering.ledger import Record, Round
from flycube_tools.workload import Workload, load_weights

#: Of each mission: the latest rounds' models, and the latest rounds' figures.
KEPT_MODELS = 50
KEPT_ROUNDS = 500


class RoundModels:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add_round(
        self, record: Record, number: int, utc_s: float, contributors: Sequence[int]
    ) -> Round:
        """Enter it in the record, and drop the models and figures that are now too old."""
        (self._folder / record.key).mkdir(exist_ok=True)
        closed = Round(number=number, utc_s=utc_s, accuracy=None, contributors=list(contributors))
        rounds = [earlier for earlier in record.rounds if earlier.number < number] + [closed]
        for old in rounds[-KEPT_MODELS - 1 : -KEPT_MODELS]:
            old.is_scored = True
            if old.number != record.chosen_round:
                self.path(record, old).unlink(missing_ok=True)
        record.rounds = [
            kept
            for kept in rounds
            if kept.number > number - KEPT_ROUNDS or kept.number == record.chosen_round
        ]
        return closed

    def path(self, record: Record, closed: Round) -> Path:
        folder = self._folder / record.key
        return folder / MODEL_FILE if closed.is_final else round_path(folder, closed.number)

    def kept_path(self, record: Record, number: int | None) -> Path:
        path = self.path(record, record.round(number))
        if not path.exists():
            raise InputError(f"Only the models of the last {KEPT_MODELS} rounds are kept.")
        return path

    def forget(self, record: Record) -> None:
        shutil.rmtree(self._folder / record.key, ignore_errors=True)


def score_model(workload: Workload, path: Path, is_final: bool) -> float | None:
    """Also gives a round's model usable BatchNorm statistics, which only a final one has."""
    if not len(workload.held_out):
        return None
    weights = load_weights(path)
    if not is_final and (measured := workload.recalibrated(weights)) is not weights:
        workload.save(path, weights := measured)
    return workload.score(weights)
