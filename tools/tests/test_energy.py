import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycube_payload.power.profile import PAPER_BENCH
from flycube_tools.power.modes import time_in_modes_s
from flycube_tools.spans import as_spans, merge

PAIRS = st.lists(st.tuples(st.integers(-5, 60), st.integers(-5, 60)).map(sorted).map(tuple))


def test_the_papers_duty_cycle_draws_its_2370_mw():
    modes = time_in_modes_s(as_spans([(0, 720)], 3600), as_spans([(0, 3600)], 3600), 3600)
    assert sum(PAPER_BENCH.energy_wh(modes).values()) == pytest.approx(2.370)


def test_idle_and_transmitting_draw_table_2s_figures():
    modes = time_in_modes_s(as_spans([(0, 3600)], 7200), as_spans([], 7200), 7200)
    assert PAPER_BENCH.energy_wh(modes) == pytest.approx(
        {"idle": 0.760, "tx": 1.613, "training": 0, "training-tx": 0}
    )


@given(PAIRS, PAIRS)
def test_modes_agree_with_counting_second_by_second(sending, computing):
    names = [["idle", "training"], ["tx", "training-tx"]]
    expected = dict.fromkeys(np.ravel(names), 0)
    for second in range(50):
        sends, computes = (any(a <= second < b for a, b in each) for each in (sending, computing))
        expected[names[sends][computes]] += 1
    assert time_in_modes_s(as_spans(sending, 50), as_spans(computing, 50), 50) == expected


def test_only_near_spans_are_joined():
    spans = as_spans([(0, 1), (1.5, 2), (5, 6)], 10)
    assert merge(spans, gap_s=1).tolist() == [[0, 2], [5, 6]]
