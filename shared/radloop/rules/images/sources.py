"""What an image was called at its source: hashed for matching, encrypted for re-identification."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.errors import Forbidden
from radloop.inputs.names import Miss, match_names, name_forms
from radloop.platform.database.engine import chunks, insert_new
from radloop.platform.keys import Keys
from radloop.schemas.images import ImageStatus, SourceOut
from radloop.tables.images import Image, ImageName, SourceLink
from radloop.tables.users import User


def remember_names(db: Session, keys: Keys, project_id: int, names: Iterable[tuple[UUID, str]]) -> None:
    rows = [
        {"project_id": project_id, "digest": keys.digest("name", form), "image_id": image_id}
        for image_id, name in names
        for form in name_forms(name)
    ]
    insert_new(db, ImageName, rows)


def remember_sources(db: Session, keys: Keys, sources: Iterable[tuple[UUID, SourceOut]]) -> None:
    rows = []
    for image_id, source in sources:
        plain = source.model_dump_json(exclude_none=True)
        digest = keys.digest("source", image_id.hex, plain)
        rows.append({"image_id": image_id, "digest": digest, "sealed": keys.encrypt(plain.encode())})
    insert_new(db, SourceLink, rows)


def find_images(db: Session, keys: Keys, project_id: int, names: Iterable[str]) -> dict[str, UUID | Miss]:
    """By file name, path, SOP Instance UID or radloop's own image id."""

    def look_up(forms: set[str]) -> dict[str, set[UUID]]:
        found = defaultdict(set)
        for chunk in chunks(forms):
            digests = {keys.digest("name", form): form for form in chunk}
            named = select(ImageName.digest, ImageName.image_id).where(ImageName.project_id == project_id)
            for digest, image_id in db.execute(named.where(ImageName.digest.in_(digests))):
                found[digests[digest]].add(image_id)
            ids = set()
            for form in chunk:
                with suppress(ValueError):
                    ids.add(UUID(form))
            if ids:
                for image_id in db.scalars(
                    select(Image.id).where(
                        Image.id.in_(ids), Image.project_id == project_id, Image.status != ImageStatus.ERASED
                    )
                ):
                    found[str(image_id)].add(image_id)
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
