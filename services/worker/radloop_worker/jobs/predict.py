from safetensors.numpy import load

from radloop.jobs.attempt import Attempt
from radloop.models.registry import get_version
from radloop_worker.jobs.encoding import embed_previews, encoder_of
from radloop_worker.jobs.model_files import load_head


def run_prediction(attempt: Attempt) -> None:
    backend, job = attempt.backend, attempt.job
    with backend.database.read() as db:
        model = get_version(db, job.project_id, job.params["version"])
    previews = load(backend.objects.get(job.params["object"]))
    vectors = embed_previews(
        encoder_of(backend, model), [png.tobytes() for png in previews.values()], urgent=True
    )
    scores = load_head(backend.objects, model.sha256).predict(vectors)
    result = {
        name: {"probabilities": dict(zip(model.findings, scores.probabilities[at].tolist(), strict=True))}
        | scores.uncertainty_of(at)
        for at, name in enumerate(previews)
    }
    with backend.database.write() as db:
        attempt.succeed(db, result)
