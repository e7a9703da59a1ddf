from enum import StrEnum


class Split(StrEnum):
    """In order of precedence: when a patient turns out to span splits, the earlier one wins."""

    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"
