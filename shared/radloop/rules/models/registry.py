import hashlib
from collections.abc import Mapping
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.errors import Damaged, NotFound
from radloop.platform.objects.reading import read_object
from radloop.platform.objects.store import ObjectStore
from radloop.schemas.models import Metrics, ModelOut
from radloop.tables.models import ModelVersion
from radloop.tables.projects import Project


def list_versions(db: Session, project_id: int) -> list[ModelVersion]:
    """Oldest first."""
    return list(
        db.scalars(
            select(ModelVersion).where(ModelVersion.project_id == project_id).order_by(ModelVersion.version)
        )
    )


def get_version(db: Session, project_id: int, version: int) -> ModelVersion:
    if model := db.get(ModelVersion, (project_id, version)):
        return model
    raise NotFound(f"There is no model version {version}.")


def save_file(objects: ObjectStore, data: bytes) -> str:
    """Stored under its own checksum, so that no later write can replace it."""
    sha256 = hashlib.sha256(data).hexdigest()
    objects.put(model_key(sha256), data)
    return sha256


def load_file(objects: ObjectStore, sha256: str) -> bytes:
    data = read_object(objects, model_key(sha256), bytes)
    if hashlib.sha256(data).hexdigest() != sha256:
        raise Damaged(f"The stored model {model_key(sha256)} does not match its checksum.")
    return data


def describe(project: Project, model: ModelVersion) -> ModelOut:
    columns = {
        name: getattr(model, name) for name in ModelOut.model_fields if name not in ("serving", "pinned")
    }
    extra = {
        "serving": model.version == project.learning.serving_version,
        "pinned": model.version == project.learning.serving_version and project.learning.pinned,
        "metrics": named_metrics(project.names_by_key, model.metrics),
    }
    return ModelOut.model_validate(columns | extra)


def named_metrics(names: Mapping[str, str], stored: dict[str, Any]) -> Metrics:
    """Stored metrics have their findings by key. One that was retired since stays, as it does in their macro AUC."""
    by_name = {names[key]: figures for key, figures in stored["findings"].items()}
    return Metrics.model_validate(stored | {"findings": by_name})


def model_key(sha256: str) -> str:
    return f"models/{sha256}.safetensors"
