from uuid import UUID

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from radloop.tables.base import Base


class ImageField(Base):
    """One item of metadata, from a table or a DICOM header. It is text or a number."""

    __tablename__ = "image_fields"
    __table_args__ = (Index(None, "project_id", "name"),)

    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    text: Mapped[str | None]
    number: Mapped[float | None]
