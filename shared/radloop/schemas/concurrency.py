"""Optimistic concurrency: a change says what its maker saw, and is refused if that no longer holds."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from radloop.errors import Conflict
from radloop.schemas.base import Request

Confirmation = Annotated[
    str | None,
    Field(
        max_length=64, description="From a dry run. If other images would now be affected, the reply is 409."
    ),
]


class Change(Request):
    """Fields that are left out keep their value."""

    based_on: dict[str, Any] = Field(
        {},
        exclude=True,
        description="The values that you saw. If one that you change has changed since, the reply is 409.",
    )

    def changes_to(self, current: object) -> dict[str, Any]:
        """The given fields whose value is new to `current`."""
        given = self.model_dump(exclude_unset=True)
        changes = {name: value for name, value in given.items() if value != getattr(current, name)}
        for name in changes.keys() & self.based_on.keys():
            if (now := getattr(current, name)) != self.based_on[name]:
                shown = ", ".join(now) if isinstance(now, list) else str(now)
                raise Conflict(
                    f"Someone else has changed `{name}` to “{shown[:200]}” meanwhile, so nothing was saved."
                )
        return changes


def confirmation(image_ids: Iterable[UUID], confirmed: str | None) -> str:
    """Stands for exactly these images. Raises if the request confirmed others."""
    digest = hashlib.sha256(b"".join(sorted(each.bytes for each in image_ids))).hexdigest()[:32]
    if confirmed not in (None, digest):
        raise Conflict("This would now affect other images than those you confirmed, so nothing was changed.")
    return digest
