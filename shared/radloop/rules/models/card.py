"""A model card, in Markdown."""

import re

from radloop.rules.models.registry import named_metrics
from radloop.schemas.models import Estimate
from radloop.tables.models import ModelVersion
from radloop.tables.projects import Project


def model_card(project: Project, model: ModelVersion) -> str:
    metrics = named_metrics(project.names_by_key, model.metrics)
    encoder = model.encoder
    names = {finding.key: _plain(finding.name) for finding in project.all_findings}
    rows = [
        f"| {_plain(name)} | {f.positives} | {f.negatives} | "
        + " | ".join(map(_figure, (f.auc, f.average_precision, f.sensitivity, f.specificity)))
        + " |"
        for name, f in metrics.findings.items()
    ]
    shape = ", ".join([str(encoder["pixels"])] * (3 if model.is_ensemble else 2))
    pooling = " A batch is the slabs of one volume, and gives one row." * ("field" in encoder)
    agreed = metrics.classes and (
        f"With each patient counting once, kappa is {_figure(metrics.classes.kappa)} and accuracy "
        f"{_figure(metrics.classes.accuracy)}. Always naming the commonest class gives {metrics.classes.majority_accuracy:.3f}."
    )
    kept = (
        "It was trained on patients' volumes"
        if model.is_ensemble
        else "The head keeps the feature vectors of up to 2,048 training images"
    )
    weights = (
        "trained from scratch."
        if model.is_ensemble
        else f"{'fine-tuned' if encoder['fine_tuned'] else 'frozen'}. Its licence applies."
    )
    return "\n".join(
        [
            f"# {_plain(project.name)}, model version {model.version}",
            "",
            "For research. It is not a diagnostic device, and has not been tested at another site.",
            "",
            "## Model",
            "",
            f"- Stored on {model.created_at:%Y-%m-%d}, from {model.training_labels:,} training labels, with seed {model.seed}.",
            f"- Synthetic images beside them: {model.synthetic_labels:,}. Coloured drawings painted out: {model.remove_drawings}.",
            f"- Encoder: `{encoder['name']}`, {weights}",
            f"- Outputs, in order ({project.task}): {', '.join(names[key] for key in model.findings)}.",
            f"- SHA-256 of the safetensors file: `{model.sha256}`.",
            "",
            "## Use",
            "",
            f"{encoder['preprocessing']} The ONNX input `image` is float32 of shape (batch, 1, {shape}),",
            "from 0 to 255, with bone bright. Shrink by area averaging. The output `probabilities` is (batch, findings).",
            f"The ONNX metadata has each finding's threshold.{pooling}",
            "",
            "## Validation",
            "",
            f"On {metrics.images:,} images of {metrics.patients:,} patients when it was stored, with 95% intervals from a",
            f"bootstrap over patients. Macro AUC: {_figure(metrics.macro_auc)}. Validation also chose between versions,",
            f"so quote the project's final report instead. {metrics.coverage or ''}".strip(),
            "",
            "| Finding | Present | Absent | AUC | Average precision | Sensitivity | Specificity |",
            "|---|---|---|---|---|---|---|",
            *rows,
            *(["", agreed] if agreed else []),
            "",
            "## Privacy",
            "",
            f"{kept}. Treat the model as patient data.",
            "",
        ]
    )


def _figure(estimate: Estimate | None) -> str:
    return (
        f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"
        if estimate
        else "too few patients"
    )


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&!])", r"\\\1", text)
