"""Imports every table, so that the metadata is complete wherever a database is opened."""

from radloop.audit import orm as audit
from radloop.boxes import orm as boxes
from radloop.database.base import Base
from radloop.embeddings import orm as embeddings
from radloop.flags import orm as flags
from radloop.images import orm as images
from radloop.instance import orm as instance
from radloop.jobs import orm as jobs
from radloop.labels import orm as labels
from radloop.masks import orm as masks
from radloop.models import orm as models
from radloop.objects import orm as objects
from radloop.patients import orm as patients
from radloop.projects import orm as projects
from radloop.queue import orm as queue
from radloop.synthetic import orm as synthetic
from radloop.users import orm as users
from radloop.volumes import orm as volumes

__all__ = [
    "audit",
    "boxes",
    "embeddings",
    "flags",
    "images",
    "instance",
    "jobs",
    "labels",
    "masks",
    "metadata",
    "models",
    "objects",
    "patients",
    "projects",
    "queue",
    "synthetic",
    "users",
    "volumes",
]

metadata = Base.metadata
