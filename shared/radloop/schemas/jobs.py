from enum import StrEnum


class JobKind(StrEnum):
    CYCLE = "cycle"
    PREDICTION = "prediction"
    COMPARISON = "comparison"
    PROMOTION = "promotion"
    ENCODER_CHECK = "encoder_check"
    FINAL_REPORT = "final_report"
    ONNX_EXPORT = "onnx_export"
    GENERATION = "generation"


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
    TRAIN = "train"


# The part of `train` that only workers with CUDA hear of.
GPU_ROUTE = "train-gpu"
