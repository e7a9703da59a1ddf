from enum import StrEnum


class JobKind(StrEnum):
    CYCLE = "cycle"
    PREDICTION = "prediction"


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (JobState.QUEUED, JobState.RUNNING)


class JobQueue(StrEnum):
    PREDICT = "predict"
    FAST = "fast"
