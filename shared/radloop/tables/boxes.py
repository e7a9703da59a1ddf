from typing import Any
from uuid import UUID

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from radloop.tables.base import Base


class ImportedBoxes(Base):
    """From a file. They say where a finding is, and never change a label."""

    __tablename__ = "imported_boxes"

    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True)
    finding_id: Mapped[int] = mapped_column(ForeignKey("findings.id"), primary_key=True)
    # Each is [x, y, width, height], and then its reader if the file named one.
    rectangles: Mapped[list[Any]]
