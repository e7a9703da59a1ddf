from enum import StrEnum

from pydantic import Field

from radloop.schemas.base import Request


class ExportFormat(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"
    READS_CSV = "reads-csv"
    READS_JSONL = "reads-jsonl"
    COCO = "coco"
    SR = "sr"
    FOLDER = "folder"
    SYNTHETIC = "synthetic"


class ExportRequest(Request):
    format: ExportFormat = ExportFormat.CSV
    manifest: bool = Field(
        False, description="Zip it, with counts and checksums. Formats of many files always are."
    )
    sources: bool = Field(False, description="Add source names and patient ids. Needs `can_reidentify`.")
