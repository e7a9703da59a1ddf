from sqlalchemy.orm import Mapped, mapped_column

from radloop.database.base import Base


class Instance(Base):
    """One row."""

    __tablename__ = "instance"

    key_fingerprint: Mapped[bytes] = mapped_column(primary_key=True)
