from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.errors import NotFound
from radloop.schemas.base import fold
from radloop.tables.projects import Project


def get_project(db: Session, project_id: int) -> Project:
    if project := db.get(Project, project_id):
        return project
    raise NotFound(f"There is no project {project_id}.")


def find_project(db: Session, name_or_id: str) -> Project | None:
    named = db.scalar(select(Project).where(Project.folded_name == fold(name_or_id)))
    return named or (db.get(Project, int(name_or_id)) if name_or_id.isdecimal() else None)
