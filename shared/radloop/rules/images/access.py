from uuid import UUID

from sqlalchemy import ColumnElement, and_, exists, or_, select
from sqlalchemy.orm import Session, aliased

from radloop.errors import Forbidden, NotFound
from radloop.rules.projects.members import require_lead, require_member
from radloop.schemas.images import ImageStatus
from radloop.schemas.users import Role
from radloop.tables.flags import Flag
from radloop.tables.images import Image
from radloop.tables.labels import Label
from radloop.tables.queue import Lease, Unblinded
from radloop.tables.synthetic import SheetEntry
from radloop.tables.users import User


def get_image(db: Session, image_id: UUID, user: User) -> Image:
    """An image that `user` may see. Readers see only what the queue has given them."""
    image = _member_image(db, image_id, user)
    shown = select(Image.id).where(Image.id == image.id, shown_to(image.project_id, user))
    if user.role is Role.READER and not db.scalar(shown):
        raise Forbidden(
            "Readers can open only the images of their own tasks, and the other views of those studies."
        )
    return image


def get_lead_image(db: Session, image_id: UUID, user: User) -> Image:
    """A reader who is a lead may open the case of an image that was flagged or read more than once."""
    image = _member_image(db, image_id, user)
    require_lead(db, image.project_id, user)
    flagged = exists().where(Flag.image_id == image.id)
    compared = exists().where(Label.image_id == image.id, Label.readers > 1)
    if user.role is Role.READER and not db.scalar(select(or_(flagged, compared))):
        raise Forbidden("Leads can open only images that were flagged, or read by more than one reader.")
    return image


def shown_to(project_id: int, user: User) -> ColumnElement[bool]:
    """The images that a member's viewer may show. Held ones are opened only one by one, by engineers."""
    shown = and_(Image.project_id == project_id, Image.status.in_((ImageStatus.READY, ImageStatus.EXCLUDED)))
    if user.role is not Role.READER:
        return shown
    given = aliased(Image)
    same_study = (
        given.project_id == project_id,
        given.study_uid == Image.study_uid,
        given.patient_id == Image.patient_id,
    )
    leased = exists().where(*same_study, Lease.image_id == given.id, Lease.user_id == user.id)
    opened = exists().where(*same_study, Unblinded.image_id == given.id, Unblinded.user_id == user.id)
    on_a_sheet = exists().where(SheetEntry.image_id == Image.id, SheetEntry.user_id == user.id)
    return and_(shown, or_(leased, opened, on_a_sheet))


def _member_image(db: Session, image_id: UUID, user: User) -> Image:
    image = db.get(Image, image_id)
    if image is None or image.is_erased:
        raise NotFound(f"There is no image {image_id}.")
    require_member(db, image.project_id, user)
    return image
