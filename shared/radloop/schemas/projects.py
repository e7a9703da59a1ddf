from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, AliasChoices, Field, field_validator, model_validator

from radloop.schemas.base import Name, Prose, Reply, Request, fold
from radloop.schemas.concurrency import Change
from radloop.schemas.imaging import Drawings, HeaderField
from radloop.schemas.modalities import Modality
from radloop.schemas.models import Gain, Trend
from radloop.schemas.recipes import GeneratorRecipe
from radloop.schemas.users import Role

DEFAULT_ENCODER = "vit_small_patch14_dinov2.lvd142m"


class TaskType(StrEnum):
    MULTILABEL = "multilabel"
    MULTICLASS = "multiclass"


class Preset(StrEnum):
    NIH = "nih-14"
    VETERINARY = "veterinary-cardiomegaly"
    TUBERCULOSIS = "tuberculosis-types"


def fold_finding(name: str) -> str:
    """`Pleural_Thickening` and `pleural thickening` are one finding."""
    return fold(name.replace("_", " ").replace("-", " "))


EXPORT_COLUMNS = ("image_id", "split", "synthetic")
# They follow the findings' columns.
LATER_EXPORT_COLUMNS = ("patient", "study", "view", "cohort")


def _usable_in_tables(name: str) -> str:
    if "|" in name:
        raise ValueError("must not contain '|', which separates findings in tables")
    if not fold_finding(name) or fold_finding(name) in map(fold_finding, EXPORT_COLUMNS):
        raise ValueError(f"{name!r} cannot name a finding, since exports could not tell its column apart")
    return name


FindingName = Annotated[Name, AfterValidator(_usable_in_tables)]
Strategy = Literal["auto", "random", "entropy", "eq8", "bald", "badge", "maxherding", "uherding"]
Code = Annotated[Name, AfterValidator(str.upper)]


class NewFinding(Request):
    name: FindingName


class FindingChange(Change):
    name: FindingName | None = None
    retired: bool | None = None


class FindingOut(Reply):
    id: int
    name: str
    retired: bool


class Membership(Change):
    lead: bool = Field(False, description="Lets a reader adjudicate, see flags and set the reading rules.")


class MemberOut(Reply):
    name: str
    role: Role
    lead: bool


class ReadingRules(Request):
    instructions: Prose = Field("", description="Shown to readers, as plain text.")
    reads_per_image: int = Field(1, ge=1, le=10, description="Readers for each training image.")
    evaluation_reads_per_image: int = Field(1, ge=1, le=10, description="Readers for each evaluation image.")

    @property
    def most_reads(self) -> int:
        return max(self.reads_per_image, self.evaluation_reads_per_image)


class ProjectSettings(ReadingRules):
    batch_size: int = Field(50, ge=1, le=10_000, description="Tasks that a cycle puts in the queue.")
    evaluation_share: float = Field(0.2, ge=0, le=0.8, description="Share of a batch kept for evaluation.")
    automatic_cycles: bool = Field(True, description="Whether the scheduler starts cycles.")
    timetable: str | None = Field("0 2 * * *", max_length=100, description="A cron expression, in UTC.")
    stop_on_plateau: bool = Field(True, description="Pause automatic cycles once more labels stop helping.")
    strategy: Strategy = Field("auto", description="How training images are picked.")
    encoder: str = Field(
        DEFAULT_ENCODER,
        pattern=r"^(local:|\w[\w.-]*/)?\w[\w.-]*$",
        max_length=200,
        description="A timm name, `owner/name` on Hugging Face, or `local:FOLDER` in the workers' encoder folder.",
    )
    encoder_pixels: int | None = Field(
        None,
        ge=64,
        le=512,
        description="Side of the square that the encoder sees. Default: 224, or 448 on a GPU.",
    )
    remove_drawings: Drawings = Field(
        Drawings.OFF, description="Coloured lines to paint out of what models see. The originals are kept."
    )
    framing: Literal["pad", "crop"] = Field("pad", description="How `projected-gan` makes a film square.")
    generator_recipe: GeneratorRecipe | None = Field(
        None, description="What the scheduler generates images with, as labels come in."
    )
    synthetic_share: float = Field(
        0.2, ge=0, le=0.8, description="The most of a batch, while real images remain."
    )
    stop_unhelpful_synthetic: bool = Field(
        True, description="Stop queuing synthetic images once those that were read have not helped."
    )
    train_on_unread_synthetic: bool = Field(
        False, description="Let models take unread synthetic images too, with their intended labels."
    )
    average_scans: bool = Field(
        False, description="For kappa and accuracy, judge a patient by the mean of their images of one class."
    )
    views: list[Code] = Field([], max_length=50, description="Eligible DICOM views; empty admits all.")
    body_parts: list[Code] = Field([], max_length=50, description="Eligible body parts; empty admits all.")

    keep_from_dicom: list[HeaderField] = Field(
        [], max_length=len(HeaderField), description="Kept as fields, from the images that arrive afterwards."
    )

    @field_validator("timetable")
    @classmethod
    def _is_cron(cls, expression: str | None) -> str | None:
        if expression is not None:
            try:
                next(CronSim(expression, datetime.now(UTC)))
            except (CronSimError, StopIteration) as error:
                raise ValueError(f"is not a cron expression that ever fires ({error})") from None
        return expression


class ReadingRulesChange(ReadingRules, Change):
    pass


class SettingsChange(ProjectSettings, Change):
    pass


PRESETS: dict[Preset, dict[str, Any]] = {
    Preset.NIH: {
        "modality": Modality.RADIOGRAPH,
        "task": TaskType.MULTILABEL,
        "findings": [
            *("Atelectasis", "Cardiomegaly", "Effusion", "Infiltration", "Mass", "Nodule", "Pneumonia"),
            *(
                "Pneumothorax",
                "Consolidation",
                "Edema",
                "Emphysema",
                "Fibrosis",
                "Pleural_Thickening",
                "Hernia",
            ),
        ],
        "settings": {"views": ["PA", "AP"], "body_parts": ["CHEST", "THORAX"]},
    },
    Preset.VETERINARY: {
        "modality": Modality.RADIOGRAPH,
        "task": TaskType.MULTICLASS,
        "findings": ["Normal", "Cardiomegaly"],
        "settings": {"remove_drawings": Drawings.GREEN},
    },
    Preset.TUBERCULOSIS: {
        "modality": Modality.CT,
        "task": TaskType.MULTICLASS,
        "findings": ["Infiltrative", "Focal", "Tuberculoma", "Miliary", "Fibro-cavernous"],
        "settings": {"average_scans": True},
    },
}


class NewProject(Request):
    name: Name
    preset: Preset | None = Field(None, description="Fills in whichever of the other fields are left out.")
    modality: Modality = Modality.RADIOGRAPH
    task: TaskType = TaskType.MULTILABEL
    findings: list[FindingName] = Field([], max_length=200)
    settings: ProjectSettings = Field(default_factory=ProjectSettings)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("preset") not in list(Preset):
            return given
        preset = PRESETS[given["preset"]]
        merged = preset | given
        if isinstance(given.get("settings"), dict):
            merged["settings"] = preset.get("settings", {}) | given["settings"]
        return merged

    @model_validator(mode="after")
    def _check_findings(self) -> Self:
        if len({fold_finding(name) for name in self.findings}) < len(self.findings):
            raise ValueError("two findings have the same name")
        if not self.findings:
            raise ValueError("give `findings` or a `preset`")
        if self.task is TaskType.MULTICLASS and len(self.findings) < 2:
            raise ValueError("a multi-class project needs at least two findings")
        return self


class ProjectOut(Reply):
    id: int
    uid: UUID = Field(description="Unlike `id`, unique across servers.")
    name: str
    modality: Modality
    task: TaskType
    findings: list[str] = Field(validation_alias=AliasChoices("finding_names", "findings"))
    settings: ProjectSettings


class FindingCount(Reply):
    present: int = 0
    absent: int = 0
    uncertain: int = 0


class ProjectStatus(Reply):
    images: int
    images_by_status: dict[str, int]
    images_ineligible: int
    images_without_patient: int
    images_retired: int
    images_damaged: int
    views: dict[str, int]
    body_parts: dict[str, int]
    cohorts: dict[str, int]
    fields: list[str]
    images_synthetic: int
    patients: int
    labelled: int = Field(description="Real images only, as are the counts by split and by finding.")
    labelled_by_split: dict[str, int]
    findings: dict[str, FindingCount]
    reads: int
    disputed: int
    tasks_open: int
    tasks_held: int
    serving_model: int | None
    pinned: bool = Field(
        description="Whether a person chose that version, so that cycles leave it in service."
    )
    paused_because: str | None = Field(description="Why automatic cycles are paused, if they are.")
    gain: Gain | None
    trends: list[Trend] = Field(description="For each finding, whether more labels still help.")
    notes: list[str] = Field(description="What someone who runs the project should know.")
