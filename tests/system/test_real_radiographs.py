from contextlib import ExitStack

import pytest

from examples.replay_reads import replay
from tests.support.programs import sample_data


@pytest.mark.slow
def test_500_reads_teach_pneumonia(launch, deployment):
    data = sample_data("pneumonia")
    with ExitStack() as stack:
        outcome = replay(
            launch(stack).admin, data / "images", data / "labels.csv", reads=500, pace=0.4, seed=0
        )
    print(deployment, outcome)
    assert outcome["reads"] == 500
    assert outcome["scheduled_cycles"] >= 5
    assert outcome["macro_auc"] >= 0.87
