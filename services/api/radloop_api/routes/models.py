from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from radloop.rules.audit import record
from radloop.rules.models import registry
from radloop.rules.models.card import model_card
from radloop.rules.projects.lookup import get_project
from radloop.schemas.models import CurvePoint, FinalReport, Metrics, ModelOut, Pin, VersionComparison
from radloop.schemas.predictions import Predictions
from radloop.workflows.models import predictions, versions
from radloop_api.multipart import MANY_FILES, Files
from radloop_api.permissions import Engineer, EngineerProject, Number, Server
from radloop_api.routes.images import binary

router = APIRouter(prefix="/projects/{project_id}", tags=["models"])
uploads = APIRouter(prefix="/projects/{project_id}", tags=["models"])


@router.get("/models")
def list_models(project: EngineerProject, backend: Server) -> list[ModelOut]:
    """Oldest first."""
    with backend.database.read() as db:
        return [registry.describe(project, model) for model in registry.list_versions(db, project.id)]


@router.get("/models/{version}/{part}", **binary("application/octet-stream", "text/markdown"))
def download_model(
    project: EngineerProject,
    version: Number,
    part: Literal["file", "encoder", "onnx", "card"],
    user: Engineer,
    backend: Server,
) -> Response:
    """`file` is the head with its labels and `encoder` the projection with any tuned weights, both as
    safetensors. `onnx` is the whole model, and `card` says how to use it."""
    with backend.database.write() as db:
        model = registry.get_version(db, project.id, version)
        record(db, user, "export", project_id=project.id, format=f"model {part}", version=version)
    if part == "card":
        name = "card.md"
        data = model_card(project, model).encode()
    elif part == "onnx":
        name = "model.onnx"
        data = versions.export_onnx(backend, project, version)
    else:
        name = "head.safetensors" if part == "file" else "encoder.safetensors"
        data = registry.load_file(
            backend.objects, model.sha256 if part == "file" else model.encoder["sha256"]
        )
    headers = {"Content-Disposition": f'attachment; filename="project-{project.id}-v{version}-{name}"'}
    return Response(
        data, media_type="text/markdown" if part == "card" else "application/octet-stream", headers=headers
    )


@router.post("/models/{version}/compare")
def compare_models(
    project: EngineerProject,
    version: Number,
    backend: Server,
    against: Annotated[int | None, Query(ge=1, le=2**31)] = None,
) -> VersionComparison:
    """On today's validation images; against the version in service, unless another is named."""
    return versions.compare_versions(backend, project, version, against)


@router.put("/serving", status_code=204)
def pin_model(project: EngineerProject, body: Pin, user: Engineer, backend: Server) -> None:
    """Promote a version or roll back to it, and keep it in service. One clearly worse than the best is refused."""
    versions.pin_version(backend, project, body, by=user)


@router.post("/reports", status_code=201)
def make_final_report(project: EngineerProject, user: Engineer, backend: Server) -> FinalReport:
    """Score the model in service on the test split. Audited and kept; meant to be done once, at the end."""
    return versions.make_final_report(backend, project, by=user)


@router.get("/reports")
def list_final_reports(project: EngineerProject, user: Engineer, backend: Server) -> list[FinalReport]:
    with backend.database.write() as db:
        return versions.list_final_reports(db, project, by=user)


@router.get("/metrics")
def get_metrics(project: EngineerProject, backend: Server) -> Metrics | None:
    """The model in service on the validation split, as of the last cycle."""
    with backend.database.read() as db:
        stored = get_project(db, project.id).learning.metrics
    return registry.named_metrics(project.names_by_key, stored) if stored else None


@router.get("/curve")
def get_curve(project: EngineerProject, backend: Server) -> list[CurvePoint]:
    """The learning curve, as of the last cycle."""
    with backend.database.read() as db:
        return [CurvePoint.model_validate(point) for point in get_project(db, project.id).learning.curve]


@uploads.post("/predict", openapi_extra=MANY_FILES)
def predict(project: EngineerProject, files: Files, user: Engineer, backend: Server) -> Predictions:
    """Score files with the model in service. Nothing of them is kept."""
    return predictions.predict(backend, project, files, by=user)
