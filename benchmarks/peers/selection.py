"""Refit on 2,000 labels, score 100,000 cached vectors for 14 findings, and pick 100. Each tool has its own process.

python -m benchmarks.peers.selection
"""

import resource
import subprocess
import sys
import time

import numpy as np

LABELLED, POOL, FINDINGS, PICKS = 2000, 100_000, 14, 100


def radloop():
    from radloop_worker.learning.fit import Examples, fit_head
    from radloop_worker.learning.strategies import STRATEGIES, choose
    from radloop_worker.learning.strategies.batch import Pool
    from radloop_worker.learning.strategies.shortlist import shortlist
    from radloop_worker.learning.task_types import MULTILABEL

    def pick(known, labels, pool):
        head = fit_head(
            Examples(known, labels, np.arange(LABELLED) // 2, np.ones(LABELLED, bool), MULTILABEL), None, 0
        ).head
        scores, hints = head.predict(pool), np.zeros(POOL, np.float32)
        rows, uniform = shortlist(np.arange(POOL), hints, scores, PICKS)
        some = Pool(pool[rows], rows, hints[rows], uniform, known, labels, head, scores[rows])
        return choose(STRATEGIES["auto"], some, PICKS, np.random.default_rng(0))

    return np.float16, pick


def baal():
    """BALD on a head with MC dropout, and as many passes as radloop makes. There is no backbone left for it to cache."""
    import torch
    from baal.active.heuristics import BALD
    from baal.bayesian.caching_utils import MCCachingModule
    from baal.bayesian.dropout import patch_module
    from baal.modelwrapper import ModelWrapper, TrainingArgs
    from torch.utils.data import TensorDataset

    def pick(known, labels, pool):
        head = MCCachingModule(
            patch_module(
                torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(known.shape[1], FINDINGS))
            )
        )
        options = {
            "optimizer": torch.optim.Adam(head.parameters(), 0.01),
            "criterion": torch.nn.BCEWithLogitsLoss(),
        }
        wrapper = ModelWrapper(
            head,
            TrainingArgs(
                **options, batch_size=512, epoch=20, workers=0, use_cuda=False, replicate_in_memory=False
            ),
        )
        wrapper.train_on_dataset(TensorDataset(torch.from_numpy(known), torch.from_numpy(labels).float()))
        logits = wrapper.predict_on_dataset(
            TensorDataset(torch.from_numpy(pool), torch.zeros(POOL)), 20, verbose=False
        )
        present = torch.from_numpy(logits).sigmoid().numpy()
        return BALD(reduction="mean")(np.stack([1 - present, present], 1))[:PICKS]

    return np.float32, pick


def _scikit_activeml(query):
    from skactiveml.classifier import SklearnClassifier
    from sklearn.linear_model import LogisticRegression

    def pick(known, labels, pool):
        def model():
            return SklearnClassifier(LogisticRegression(), classes=[0, 1], missing_label=-1)

        return query(known, labels.astype(int), pool, model)

    return np.float32, pick


def scikit_activeml_entropy():
    """Its quickest way: a logistic regression for each finding, and the sum of their entropies."""
    from skactiveml.pool import UncertaintySampling

    def query(known, labels, pool, model):
        strategy = UncertaintySampling("entropy", missing_label=-1)
        each = (
            strategy.query(known, column, model(), candidates=pool, return_utilities=True)[1][0]
            for column in labels.T
        )
        return np.argsort(-sum(each))[:PICKS]

    return _scikit_activeml(query)


def scikit_activeml_badge():
    """Like `auto`, it makes a batch diverse. This is for one finding only."""
    from skactiveml.pool import Badge

    def query(known, labels, pool, model):
        return Badge(missing_label=-1).query(known, labels[:, 0], model(), candidates=pool, batch_size=PICKS)

    return _scikit_activeml(query)


def contend(name):
    (dtype, pick), rng = globals()[name](), np.random.default_rng(0)
    vectors = np.empty((LABELLED + POOL, 1024), dtype)
    for start in range(0, len(vectors), 2000):
        vectors[start : start + 2000] = rng.standard_normal((2000, 1024), np.float32) / 32
    started = time.perf_counter()
    assert (
        len(
            pick(
                vectors[:LABELLED], (vectors[:LABELLED, :FINDINGS] > 0.04).astype(np.int8), vectors[LABELLED:]
            )
        )
        == PICKS
    )
    print(
        f"{name}: {time.perf_counter() - started:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB"
    )


if __name__ == "__main__" and sys.argv[1:]:
    contend(sys.argv[1])
elif __name__ == "__main__":
    from benchmarks.peers import programs_of

    for name in [*("radloop", "scikit_activeml_entropy") * 3, "baal", "scikit_activeml_badge"]:
        python = sys.executable if name == "radloop" else programs_of("active-learning") / "python"
        print(subprocess.check_output([python, "-P", __file__, name], text=True).splitlines()[-1], flush=True)
