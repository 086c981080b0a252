import pytest

from benchmarks.awkward import study


@pytest.mark.parametrize(
    "seed", [seed if seed < 35 else pytest.param(seed, marks=pytest.mark.slow) for seed in range(140)]
)
def test_small_awkward_problems_are_decided_whatever_their_units_order_and_repeats(seed):
    _, ends, changed = study(seed)
    assert not changed
    assert not ends["not certified"]
