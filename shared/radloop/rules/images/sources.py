"""What an image was called at its source: hashed for matching, encrypted for re-identification."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.errors import Forbidden
from radloop.inputs.names import Miss, match_names, name_forms
from radloop.platform.database.engine import chunks, insert_new, rows_among
from radloop.platform.keys import Keys
from radloop.schemas.images import ImageStatus, SourceOut
from radloop.tables.images import Image, ImageName, SourceLink
from radloop.tables.users import User

_OWN_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def remember_names(db: Session, keys: Keys, project_id: int, names: Iterable[tuple[UUID, str]]) -> None:
    rows = [
        {"project_id": project_id, "digest": keys.digest("name", form), "image_id": image_id}
        for image_id, name in names
        for form in name_forms(name)
    ]
    insert_new(db, ImageName, rows)


def remember_sources(
    db: Session, keys: Keys, sources: Iterable[tuple[UUID, SourceOut]], import_id: int | None = None
) -> None:
    rows = [
        {
            "image_id": image_id,
            "digest": link_digest(keys, image_id, source),
            "sealed": keys.encrypt(source.model_dump_json(exclude_none=True).encode()),
            "import_id": import_id,
        }
        for image_id, source in sources
    ]
    distinct = list({row["digest"]: row for row in rows}.values())
    insert_new(db, SourceLink, distinct, else_set=() if import_id else ("import_id",))


def link_digest(keys: Keys, image_id: UUID, source: SourceOut) -> bytes:
    return keys.digest("source", image_id.hex, source.model_dump_json(exclude_none=True))


def find_images(db: Session, keys: Keys, project_id: int, names: Iterable[str]) -> dict[str, UUID | Miss]:
    """By file name, path, SOP Instance UID or radloop's own image id."""
    named = select(ImageName.digest, ImageName.image_id).where(ImageName.project_id == project_id)
    kept = select(Image.id).where(Image.project_id == project_id, Image.status != ImageStatus.ERASED)

    def look_up(forms: Collection[str]) -> dict[str, list[UUID]]:
        found: dict[str, list[UUID]] = {}
        form_of = {keys.digest("name", form): form for form in forms}
        for digest, image_id in rows_among(db, named, ImageName.digest, sorted(form_of)):
            found.setdefault(form_of[digest], []).append(image_id)
        own_ids = [UUID(form) for form in forms if len(form) == 36 and _OWN_ID.fullmatch(form)]
        for (image_id,) in rows_among(db, kept, Image.id, own_ids):
            found[str(image_id)] = [image_id]
        return found

    return match_names(names, look_up)


def require_reidentification(user: User) -> None:
    if not user.can_reidentify:
        raise Forbidden("Seeing source names needs the permission `can_reidentify`, which an admin grants.")


def open_sources(db: Session, keys: Keys, image_ids: Iterable[UUID]) -> dict[UUID, list[SourceOut]]:
    """Decrypt. The caller has checked the permission and written the audit event."""
    sources = defaultdict(list)
    for chunk in chunks(image_ids):
        for link in db.scalars(
            select(SourceLink).where(SourceLink.image_id.in_(chunk), ~SourceLink.rejected)
        ):
            sources[link.image_id].append(unseal(keys, link.sealed))
    return sources


def unseal(keys: Keys, sealed: bytes) -> SourceOut:
    return SourceOut.model_validate_json(keys.decrypt(sealed))
