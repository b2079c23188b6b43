"""Plots of tracking scores and of timings."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

_AXES = {
    "success": "IoU threshold",
    "precision": "Centre error (px)",
    "normalised_precision": "Centre error (box sizes)",
}


def plot_curves(
    path: Path, thresholds: Mapping[str, Any], runs: Mapping[str, Mapping[str, Any]]
) -> None:
    """One panel for each kind of curve, with a line for each run."""
    figure = Figure(figsize=(13, 4), layout="constrained")
    for axes, (kind, label) in zip(figure.subplots(1, 3), _AXES.items(), strict=True):
        for name, curves in runs.items():
            axes.plot(thresholds[kind], curves[kind], label=name.replace("$", r"\$"))
        axes.set(title=kind.replace("_", " ").capitalize(), xlabel=label, ylim=(0, 1))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Share of frames")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=100)


def plot_steps(path: Path, title: str, runs_ms: Mapping[str, Any]) -> None:
    """The time of each step, with a line for each run."""
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    for name, times_ms in runs_ms.items():
        axes.plot(times_ms, ".-", linewidth=0.8, label=name)
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="Step", ylabel="Time (ms)", ylim=(0, None))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=100)
