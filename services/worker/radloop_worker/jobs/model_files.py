"""A model version's file: safetensors with the head's weights and the labels that it was fitted to."""

import json
from dataclasses import fields
from functools import lru_cache
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from radloop.platform.objects.store import ObjectStore
from radloop.rules.models import registry
from radloop.tables.models import ModelVersion
from radloop_worker.jobs.datasets import LabelledImages
from radloop_worker.learning.checkpoints import strip_prefix
from radloop_worker.learning.head import Head
from radloop_worker.learning.task_types import MULTICLASS, MULTILABEL
from radloop_worker.learning.volumes.vote import Vote

_STORED_NAMES = {"inducing_points": "landmarks"}


def save_model(
    objects: ObjectStore,
    model: ModelVersion,
    head: Head | Vote,
    training: LabelledImages,
    synthetic: LabelledImages | None,
) -> str:
    arrays = {_STORED_NAMES.get(each.name, each.name): getattr(head, each.name) for each in fields(head)}
    arrays["multiclass"] = arrays.pop("task").exclusive
    tensors = {f"head.{name}": np.array(array, order="C") for name, array in arrays.items()}
    tensors |= {"training.image_ids": training.id_bytes, "training.labels": training.labels}
    if synthetic:
        tensors |= {"synthetic.image_ids": synthetic.id_bytes, "synthetic.labels": synthetic.labels}
    about = {
        name: json.dumps(getattr(model, name))
        for name in ("encoder", "findings", "remove_drawings", "seed", "metrics")
    }
    return registry.save_file(objects, save(tensors, metadata=about))


@lru_cache(maxsize=64)
def load_head(objects: ObjectStore, sha256: str) -> Head | Vote:
    arrays: dict[str, Any] = strip_prefix("head", load(registry.load_file(objects, sha256)))
    kind = Vote if "scaling" in arrays else Head
    arrays["task"] = MULTICLASS if arrays["multiclass"] else MULTILABEL
    return kind(**{each.name: arrays[_STORED_NAMES.get(each.name, each.name)] for each in fields(kind)})
