from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from radloop.schemas.users import Role, TokenKind
from radloop.tables.base import Base, utcnow


class User(Base):
    """Never deleted, only disabled: reads and audit events point here."""

    __tablename__ = "users"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    folded_name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[Role]
    can_reidentify: Mapped[bool] = mapped_column(default=False)
    disabled: Mapped[bool] = mapped_column(default=False)
    password_hash: Mapped[str | None]
    # They sign in only through the OpenID provider. Their first sign-in binds its name for them.
    sso: Mapped[bool] = mapped_column(default=False)
    sso_subject: Mapped[str | None] = mapped_column(unique=True, index=True)
    created_at: Mapped[datetime] = mapped_column(default=utcnow)

    @property
    def has_password(self) -> bool:
        return self.password_hash is not None


class Token(Base):
    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    kind: Mapped[TokenKind]
    digest: Mapped[bytes] = mapped_column(unique=True)
    label: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=utcnow)
    used_at: Mapped[datetime | None]
    expires_at: Mapped[datetime | None]
    revoked_at: Mapped[datetime | None]


class PasswordAttempt(Base):
    """A recent one that was wrong, or is still being checked."""

    __tablename__ = "password_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    # A keyed hash, since people type their password into that field.
    name: Mapped[bytes]
    address: Mapped[str]
    at: Mapped[datetime]
