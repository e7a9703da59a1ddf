from fastapi import APIRouter, Response

from radloop.audit.log import record
from radloop.models import registry
from radloop.models.schemas import CurvePoint, Metrics, ModelOut
from radloop.predictions import service as predictions
from radloop.predictions.schemas import Predictions
from radloop.projects.service import get_project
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


@router.get("/models/{version}/file", **binary("application/octet-stream"))
def get_model_file(project: EngineerProject, version: Number, user: Engineer, backend: Server) -> Response:
    """The head's weights and the labels that it was fitted to, as safetensors."""
    with backend.database.write() as db:
        model = registry.get_version(db, project.id, version)
        record(db, user, "export", project_id=project.id, format="safetensors", version=version)
    headers = {"Content-Disposition": f'attachment; filename="model-{version}.safetensors"'}
    data = registry.load_file(backend.objects, model.sha256)
    return Response(data, media_type="application/octet-stream", headers=headers)


@router.get("/metrics")
def get_metrics(project: EngineerProject, backend: Server) -> Metrics | None:
    """The model in service on the validation split, as of the last cycle."""
    with backend.database.read() as db:
        stored = get_project(db, project.id).metrics
    return registry.named_metrics(project, stored) if stored else None


@router.get("/curve")
def get_curve(project: EngineerProject, backend: Server) -> list[CurvePoint]:
    """The learning curve, as of the last cycle."""
    with backend.database.read() as db:
        return [CurvePoint.model_validate(point) for point in get_project(db, project.id).curve]


@uploads.post("/predict", openapi_extra=MANY_FILES)
def predict(project: EngineerProject, files: Files, user: Engineer, backend: Server) -> Predictions:
    """Score files with the model in service. Nothing of them is kept."""
    return predictions.predict(backend, project, files, by=user)
