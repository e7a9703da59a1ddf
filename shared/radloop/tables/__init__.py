"""The ORM. Importing any table imports them all, so that foreign keys always resolve."""

from radloop.tables import (  # noqa: F401
    audit,
    boxes,
    embeddings,
    fields,
    flags,
    images,
    imports,
    instance,
    jobs,
    labels,
    learning,
    masks,
    models,
    objects,
    patients,
    projects,
    queue,
    synthetic,
    users,
    volumes,
)
