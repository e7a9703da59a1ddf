from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from radloop.schemas.patients import Split
from radloop.tables.base import Base


class Patient(Base):
    __tablename__ = "patients"
    __table_args__ = (Index(None, "project_id", "named"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    # False for the stand-in patient of an image that came without one.
    named: Mapped[bool]
    # Provisional until first use, so that a patient table that arrives late costs nothing.
    split: Mapped[Split]
    split_fixed: Mapped[bool] = mapped_column(default=False)
    # By a user's table or cohort, and not by chance.
    split_given: Mapped[bool] = mapped_column(default=False)
    # Joined to another, so it has no images. The row keeps its number, which an undone import gives back.
    merged: Mapped[bool] = mapped_column(default=False)
    # Every one of its images is.
    erased: Mapped[bool] = mapped_column(default=False)


class PatientKey(Base):
    """A keyed hash of an id that a patient goes by. Joined patients have several."""

    __tablename__ = "patient_keys"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    digest: Mapped[bytes] = mapped_column(primary_key=True)
    patient_id: Mapped[int] = mapped_column(ForeignKey("patients.id"), index=True)
