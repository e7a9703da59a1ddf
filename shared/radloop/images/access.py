from uuid import UUID

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from radloop.errors import Forbidden, NotFound
from radloop.images.orm import Image
from radloop.images.schemas import ImageStatus
from radloop.projects.members import require_member
from radloop.queue.orm import Lease
from radloop.users.orm import User
from radloop.users.schemas import Role


def get_image(db: Session, image_id: UUID, user: User) -> Image:
    """An image that `user` may see. Readers see only what the queue has given them."""
    image = db.get(Image, image_id)
    if image is None:
        raise NotFound(f"There is no image {image_id}.")
    require_member(db, image.project_id, user)
    if user.role is Role.READER:
        given = db.scalar(select(exists().where(Lease.image_id == image.id, Lease.user_id == user.id)))
        if not given or image.status is ImageStatus.HELD:
            raise Forbidden("Readers can open only the images of their own tasks.")
    return image
