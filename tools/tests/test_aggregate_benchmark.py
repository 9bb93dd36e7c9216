"""The aggregation benchmark on a smaller model. Its times are reported, and not tested."""

from flycube_tools.benchmarks.aggregate import compare

VECTOR_MIB = 8


def test_equals_flower_in_a_memory_that_does_not_grow():
    metrics = compare([VECTOR_MIB * 2**16] * 4, seed=100)
    assert VECTOR_MIB < metrics["peak_mib"]["ours"] < 3 * VECTOR_MIB
    assert metrics["peak_mib"]["peer"] > 8 * VECTOR_MIB
    assert metrics["peak_32_updates_mib"]["ours"] < 3 * VECTOR_MIB
