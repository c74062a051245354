"""Plot grasp success against the number of collected grasps."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from foldline.core.io.files import write_atomically


def plot_adaptation_curve(curve: dict[str, list[Any]], path: Path) -> None:
    """Write a PNG of `curve` to `path`. It has the "grasps" collected, and rates with intervals for each sampling."""
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(
        title="Unseen simulated shirts, with 95% intervals",
        xlabel="grasps collected",
        ylabel="success of the highest-ranked test grasps",
        ylim=(0, 1.02),
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    for method, rates in curve.items():
        if method != "grasps":
            axes.plot(curve["grasps"], [rate["success"] for rate in rates], "o-", label=f"{method} sampling")
            axes.fill_between(curve["grasps"], *np.transpose([rate["success_interval"] for rate in rates]), alpha=0.15)
    axes.legend(loc="lower right")
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png")
