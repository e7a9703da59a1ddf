"""Cycles, models and predictions."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from radloop.schemas.recipes import Recipe
from radloop_client.cli.terminal import Paths, ProjectName, open_project, show_table, warn

if TYPE_CHECKING:
    from radloop.schemas.cycles import CycleOut
    from radloop_client.client import Client

app = typer.Typer()


@app.command()
def status(name: ProjectName) -> None:
    """Show a project's counts, its last cycle and its learning curve."""
    client, project = open_project(name)
    now = client.status(project.id)
    typer.echo(
        f"{project.name}: {now.images:,} images of {now.patients:,} patients, {now.labelled:,} labelled, "
        f"{now.reads:,} reads, {now.tasks_open:,} tasks waiting"
    )
    for note in now.notes:
        typer.echo(note)
    if now.paused_because:
        typer.echo(f"Automatic cycles are paused. {now.paused_because}")
    for outcome in dict.fromkeys(trend.outcome for trend in now.trends):
        findings = ", ".join(trend.finding for trend in now.trends if trend.outcome == outcome)
        typer.echo(f"With the latest labels, {outcome.replace('_', ' ')}: {findings}.")
    if now.gain:
        verdict = now.gain.outcome.replace("too_early", "too early to tell").replace("_", " ")
        typer.echo(f"Selected against random reads: {verdict}.")
    for cycle in client.cycles(project.id, limit=1):
        typer.echo(f"Last cycle: {cycle.state}. {cycle.error or cycle.stage or ''}".strip())
    rows = [
        (
            f"{point.version}{' (serving)' * (point.version == now.serving_model)}",
            point.training_labels,
            f"{auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f})"
            if (auc := point.macro_auc)
            else "too few reads",
        )
        for point in client.curve(project.id)
    ]
    if rows:
        show_table(["Version", "Training labels", "Validation macro AUC (95%)"], rows)


@app.command()
def cycle(
    name: ProjectName,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Default: the project's setting.")] = None,
    recipe: Recipe = Recipe.RANK,
    network: Annotated[
        Literal["default", "vgg16", "resnet18", "densenet121"], typer.Option(help="What to fine-tune.")
    ] = "default",
    preset: Annotated[
        Literal["smoke", "demo", "cpu", "gpu", "paper"] | None, typer.Option(help="Default: by the hardware.")
    ] = None,
    retrain: Annotated[bool, typer.Option("--retrain", help="Do not use a stored generator.")] = False,
    at_once: Annotated[
        int | None, typer.Option(help="CT volumes in memory at once: 2, 4 or 8. Default: a whole batch.")
    ] = None,
    wait: bool = True,
) -> None:
    """Start a cycle now, instead of waiting for the scheduler."""
    client, project = open_project(name)
    started = client.start_cycle(
        project.id,
        batch_size=batch_size,
        recipe=recipe,
        network=network,
        preset=preset,
        retrain=retrain,
        at_once=at_once,
    )
    typer.echo(f"Cycle {started.id} is queued.")
    if not wait:
        return
    ended = _follow(client, started.id)
    if ended.result is None:
        sys.exit(f"radloop: the cycle {'failed' if ended.error else 'was cancelled'}. {ended.error or ''}")
    result = ended.result
    if made := result.generation:
        faults = ", ".join(f"{fault.replace('_', ' ')} {count:,}" for fault, count in made.faults.items())
        typer.echo(
            f"Generated {made.generated:,} images and kept {made.kept:,}. Faults found: {faults or 'none'}."
        )
        if made.skipped:
            warn(f"Too few labelled training images to generate: {', '.join(made.skipped)}.")
        typer.echo(f"The report is at {client.url}/projects/{project.id}/synthetic")
        return
    if result.fine_tuning and result.comparison:
        verdict = "takes over" if result.fine_tuning.adopted else "does not serve"
        made_now = "3D ensemble" if project.modality == "ct" else "tuned encoder"
        typer.echo(f"The {made_now} {verdict}. On validation: {result.comparison.outcome.replace('_', ' ')}.")
        return
    typer.echo(
        f"Embedded {result.embedded:,} images ({result.waiting:,} to go) and queued {result.queued:,} tasks. "
        f"Model version in service: {result.serving_version or 'none yet'}."
    )


def _follow(client: "Client", cycle_id: int) -> "CycleOut":
    """Wait for its end, with a line on its progress now and then."""
    patience = 15
    while True:
        try:
            return client.wait_for_cycle(cycle_id, timeout=patience)
        except TimeoutError:
            now = client.cycle(cycle_id)
            patience = 60
            left = "" if now.seconds_left is None else f", about {math.ceil(now.seconds_left / 60)} min to go"
            warn(f"{now.stage or 'Waiting for a worker'} ({now.progress:.0%}{left})")


@app.command()
def model(
    name: ProjectName,
    folder: Annotated[Path, typer.Argument(file_okay=False, help="Where to put it.")],
    version: Annotated[int | None, typer.Option(min=1, help="Default: the one in service.")] = None,
) -> None:
    """Download a model: ONNX, safetensors and its card."""
    from radloop.files import replacing

    client, project = open_project(name)
    if not (version := version or client.status(project.id).serving_model):
        sys.exit("radloop: the project has no model yet.")
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "card": "card.md",
        "file": "head.safetensors",
        "encoder": "encoder.safetensors",
        "onnx": "model.onnx",
    }
    for part, file_name in files.items():
        with replacing(folder / file_name) as file:
            client.download_model(project.id, version, part, file)
    typer.echo(f"Version {version} is in {folder}: {', '.join(files.values())}")


@app.command()
def predict(name: ProjectName, paths: Paths) -> None:
    """Score images with the model in service, and print CSV. The server keeps nothing of them."""
    from radloop.inputs.formats import named_like_an_image
    from radloop.inputs.spreadsheets import csv_text
    from radloop_client.sources import batches, by_series, find_files

    client, project = open_project(name)
    files = [file for file in find_files(paths) if file.format() or named_like_an_image(file.name)]
    if not files:
        sys.exit("radloop: no image was found.")
    rows: list[list[object]] = [["file", *project.findings, "uncertainty", "error"]]
    thresholds: dict[str, float] = {}
    for batch in (by_series if project.modality == "ct" else batches)(files):
        reply = client.predict_with_thresholds(project.id, [(file.name, file.read()) for file in batch])
        thresholds |= reply.thresholds
        for result in reply.results:
            numbers = [*map((result.probabilities or {}).get, project.findings), result.uncertainty]
            rows.append([result.file, *(None if n is None else round(n, 6) for n in numbers), result.error])
            if result.error:
                warn(f"{result.file}: {result.error}")
        sys.stdout.write(csv_text(rows))
        rows = []
    if thresholds:
        warn("Thresholds: " + ", ".join(f"{finding} {value:.4g}" for finding, value in thresholds.items()))
