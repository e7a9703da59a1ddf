from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session, lazyload

from radloop.tables.projects import Project

# FOR NO KEY UPDATE: rows that merely refer to the project can still be inserted meanwhile.
_LOCK = (
    select(Project)
    .where(Project.id == bindparam("id"))
    .with_for_update(key_share=True)
    .execution_options(populate_existing=True)
)
_LOCK_ALONE = _LOCK.options(lazyload(Project.all_findings))


def lock_project(db: Session, project_id: int, *, with_findings: bool = True) -> Project:
    """Start every transaction that changes a project's images, labels, tasks or cycles with this.

    Writers of one project then take turns on Postgres as they do on SQLite. That one rule keeps
    leases, splits, labels and duplicates consistent with each other, and leaves no lock order to get wrong.
    """
    return db.scalars(_LOCK if with_findings else _LOCK_ALONE, {"id": project_id}).one()
