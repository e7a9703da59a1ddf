import json
import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer()


@app.command()
def simulate(
    images: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder of images.")],
    labels: Annotated[Path, typer.Option(exists=True, dir_okay=False, help="Their labels, and patients.")],
    model: Annotated[
        Literal["default", "paper"], typer.Option(help="`paper` is DenseNet-121 with a logistic layer.")
    ] = "default",
    strategy: Annotated[
        list[str] | None,
        typer.Option(
            help="auto, random, entropy, eq8, bald, badge, maxherding or uherding. Default: the first two."
        ),
    ] = None,
    budgets: Annotated[str, typer.Option(help="Shares of the pool, with commas.")] = "0.05,0.1,0.17,0.35",
    seeds: Annotated[int, typer.Option(min=1)] = 5,
    test: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Default: a quarter of the patients.")
    ] = None,
    test_labels: Annotated[Path | None, typer.Option(exists=True, dir_okay=False)] = None,
    encoder: Annotated[str | None, typer.Option(help="A timm or Hugging Face name, or a folder.")] = None,
    pixels: Annotated[
        int | None, typer.Option(min=64, max=512, help="The side that the encoder sees.")
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", dir_okay=False)] = None,
    plot: Annotated[
        Path | None, typer.Option(dir_okay=False, help="A .png, .svg or .pdf of the curves.")
    ] = None,
    recipe: Annotated[
        Literal["rank", "cagan"],
        typer.Option(help="`cagan` adds curves with generated, augmented and repeated images."),
    ] = "rank",
    preset: Annotated[
        Literal["smoke", "cpu", "gpu", "paper"] | None,
        typer.Option(help="Of the generator. Default: by the hardware."),
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Lung masks, named like their images.")
    ] = None,
    reads_per_round: Annotated[int, typer.Option(min=1, help="Between rounds of generation.")] = 32,
    experiments: Annotated[
        bool, typer.Option("--experiments", help="The CAGAN paper's ablations and side experiments too.")
    ] = False,
) -> None:
    """Replay a labelled set to see what each way of picking would have saved. Needs no server."""
    if bool(test) != bool(test_labels):
        raise typer.BadParameter("--test and --test-labels go together.")
    if recipe == "rank" and (preset or experiments):
        raise typer.BadParameter("--preset and --experiments need --recipe cagan.")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise typer.BadParameter("--plot must end in .png, .svg or .pdf.")
    if lost := [path for path in (json_file, plot) if path and not path.parent.is_dir()]:
        raise typer.BadParameter(f"There is no folder {lost[0].parent}.")
    options: dict[str, object] = {
        "images": images,
        "labels": labels,
        "test": test,
        "test_labels": test_labels,
        "model": model,
    }
    options |= {"encoder": encoder, "json_file": json_file, "plot": plot, "recipe": recipe, "preset": preset}
    options |= {"masks": masks, "reads_per_round": reads_per_round, "experiments": experiments}
    plan = {
        "strategies": list(dict.fromkeys(strategy or ["auto", "random"])),
        "budgets": _shares(budgets),
        "seeds": seeds,
        "pixels": pixels,
    }
    os.execv(
        sys.executable,
        [sys.executable, "-P", "-m", "radloop_worker.simulation", json.dumps(options | plan, default=str)],
    )


def _shares(text: str) -> list[float]:
    try:
        shares = [
            float(part.replace("%", "")) / (100 if "%" in part else 1)
            for part in text.split(",")
            if part.strip()
        ]
    except ValueError:
        shares = []
    if not shares or not all(0 < share <= 1 for share in shares):
        raise typer.BadParameter("--budgets takes shares above 0 and up to 1, such as 0.1,0.17 or 10%,17%.")
    return shares
