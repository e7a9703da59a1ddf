from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter


def draw_curves(axes: Axes, curves: dict[str, list[dict[str, float]]]) -> None:
    for name, points in curves.items():
        x, y, low, high = (
            [point[key] for point in points] for key in ("share", "auc", "auc_low", "auc_high")
        )
        [line] = axes.plot(
            x, y, marker="o", markersize=4, label=name, linestyle="--" if "random" in name else "-"
        )
        axes.fill_between(x, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel="Share of the pool labelled", ylabel="Macro AUC")
    axes.grid(alpha=0.25)


def save_plot(result: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.add_subplot(title=f"Simulated reads: a pool of {result['pool']:,}, {result['seeds']} seeds")
    draw_curves(axes, result["curves"])
    axes.axhline(result["full_auc"], color="grey", linestyle=":", label="every label")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=130)
