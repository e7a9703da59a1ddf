from datetime import datetime
from uuid import UUID

from sqlalchemy.orm import Mapped, mapped_column

from radloop.tables.base import Base


class BackupHold(Base):
    """Nothing is deleted from the object store until then."""

    __tablename__ = "backup_holds"

    id: Mapped[UUID] = mapped_column(primary_key=True)
    until: Mapped[datetime]
