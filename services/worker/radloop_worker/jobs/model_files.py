"""A model version's file: safetensors with the head's weights and the labels that it was fitted to."""

import json
from functools import lru_cache

from safetensors.numpy import load, save

from radloop.models import registry
from radloop.models.orm import ModelVersion
from radloop.objects.store import ObjectStore
from radloop_worker.jobs.datasets import LabelledImages
from radloop_worker.learning.head import Head

_HEAD = "head."


def save_model(
    objects: ObjectStore,
    model: ModelVersion,
    head: Head,
    training: LabelledImages,
    synthetic: LabelledImages | None,
) -> str:
    tensors = {_HEAD + name: array for name, array in head.to_arrays().items()}
    tensors |= {"training.image_ids": training.id_bytes, "training.labels": training.labels}
    if synthetic:
        tensors |= {"synthetic.image_ids": synthetic.id_bytes, "synthetic.labels": synthetic.labels}
    about = {
        name: json.dumps(getattr(model, name))
        for name in ("encoder", "findings", "remove_drawings", "seed", "metrics")
    }
    return registry.save_file(objects, save(tensors, metadata=about))


@lru_cache(maxsize=64)
def load_head(objects: ObjectStore, sha256: str) -> Head:
    tensors = load(registry.load_file(objects, sha256))
    return Head.from_arrays(
        {name.removeprefix(_HEAD): a for name, a in tensors.items() if name.startswith(_HEAD)}
    )
