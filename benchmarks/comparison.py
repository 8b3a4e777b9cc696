"""Draw the default method's error beside each other tool's, as the figure of the README.

python benchmarks/comparison.py [--out docs/images/comparison.png]
"""

from pathlib import Path

import cases
import field_cases
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import blind_error, geometric_mean, parse, peers, prepared, show

TOOLS = {
    "rctd": "RCTD (rctd-py)",
    "flashdeconv": "FlashDeconv",
    "tacco": "TACCO",
    "rectangle": "Rectangle",
    "instaprism": "InstaPrism",
    "dwls": "DWLS",
    "music": "MuSiC",
    "bisque": "Bisque",
}
PANELS = {
    "Mixtures from another laboratory and assay": field_cases.CASES,
    "Pooled cells, real tissue and blood": cases.CASES,
}
OURS, THEIRS = "#0072b2", "#d55e00"


def draw_panel(ax, ratios, title):
    for y, tool in enumerate(TOOLS):
        found = ratios[tool].dropna().sort_values()
        if found.empty:
            ax.text(1.05, y, "not run", va="center", color="0.5", size=8)
            continue
        offsets = 0.13 * (np.arange(len(found)) % 3 - 1) * (len(found) > 3)
        ax.scatter(found, y + offsets, 20, np.where(found < 1, THEIRS, OURS), alpha=0.75, linewidths=0)
        ax.vlines(geometric_mean(found), y - 0.33, y + 0.33, "black")
        ax.text(1.01, y, f"{geometric_mean(found):.2f}", va="center", size=9, transform=ax.get_yaxis_transform())
    ax.axvline(1, color="0.6", linewidth=1, zorder=0)
    ax.set_xscale("log")
    ax.set_xticks([0.5, 1, 2, 4, 8], ["0.5", "1", "2", "4", "8"])
    ax.set_yticks(range(len(TOOLS)), TOOLS.values())
    ax.set(ylim=(len(TOOLS) - 0.5, -0.5), xlabel="The tool's error over scadroit's")
    ax.set_title(f"{title} ({len(ratios)} cases)", size=10, loc="left")
    ax.minorticks_off()
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)


def draw(ratios):
    figure, axes = plt.subplots(1, len(PANELS), figsize=(10, 3.7), sharex=True, sharey=True, layout="constrained")
    for ax, (title, loads) in zip(axes, PANELS.items(), strict=True):
        draw_panel(ax, ratios.loc[list(loads)], title)
    handles = [
        plt.Line2D([], [], color=THEIRS, marker="o", linestyle="", label="A case in which the other tool is better"),
        plt.Line2D([], [], color=OURS, marker="o", linestyle="", label="A case in which scadroit is better"),
        plt.Line2D([], [], color="black", marker="|", markersize=12, linestyle="", label="Geometric mean"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure


if __name__ == "__main__":
    out = {"type": Path, "default": Path(__file__).parents[1] / "docs" / "images" / "comparison.png"}
    arguments = parse(__doc__, out=out)
    errors = pd.Series(
        {name: blind_error(*prepared(load)) for loads in PANELS.values() for name, load in loads.items()}
    )
    ratios = peers("accuracy").div(errors, axis=0)
    show(
        "Each tool's RMSE over scadroit's",
        ratios.loc[errors.index].round(2).astype(object).fillna("").rename_axis("case"),
    )
    draw(ratios).savefig(arguments.out, dpi=130)
