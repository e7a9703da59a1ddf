from uuid import UUID, uuid4

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from radloop.tables.base import Base


class Embedding(Base):
    """Where an image's vector is. `space` names the encoder's weights, preprocessing and projection."""

    __tablename__ = "embeddings"

    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True)
    space: Mapped[str] = mapped_column(primary_key=True)
    shard: Mapped[UUID] = mapped_column(index=True)
    row: Mapped[int]
    # The vector's CRC-32, which outlasts the blanking of other rows. The sweep fills in any that is missing.
    checksum: Mapped[int | None]


class StaleShard(Base):
    """It still holds the vector of an image whose pixels are gone."""

    __tablename__ = "stale_shards"

    id: Mapped[UUID] = mapped_column(primary_key=True, default=uuid4)
    space: Mapped[str]
    shard: Mapped[UUID]
