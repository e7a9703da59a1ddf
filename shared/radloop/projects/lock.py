from sqlalchemy.orm import Session

from radloop.projects.orm import Project


def lock_project(db: Session, project_id: int) -> Project:
    """Start every transaction that changes a project's images, labels, tasks or cycles with this.

    Writers of one project then take turns on Postgres as they do on SQLite. That one rule keeps
    leases, splits, labels and duplicates consistent with each other, and leaves no lock order to get wrong.
    """
    # FOR NO KEY UPDATE: rows that merely refer to the project can still be inserted meanwhile.
    return db.get_one(Project, project_id, with_for_update={"key_share": True}, populate_existing=True)
