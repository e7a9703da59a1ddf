from uuid import UUID

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from radloop.tables.base import Base


class Mask(Base):
    """A 0/255 PNG at the image's own size, or a 0/1 NIfTI on a volume's grid. It is small, so it lives in the row."""

    __tablename__ = "masks"

    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True)
    file: Mapped[bytes]
