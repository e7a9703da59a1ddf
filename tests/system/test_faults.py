"""Promise 1 under every kind of fault, once each. `benchmarks/faults.py` does a hundred."""

from contextlib import ExitStack

import pytest

from tests.support.faults import FAULTS, Trial


@pytest.mark.timeout(600)
def test_nothing_is_lost_and_everything_recovers(tmp_path):
    with ExitStack() as stack:
        trial = Trial(stack, tmp_path, seed=0)
        trial.run(FAULTS)
        assert {what: count for what, count in trial.outcome().items() if count} == {}
    assert len(trial.interrupted) == 1 and len(trial.reads) > len(FAULTS)
