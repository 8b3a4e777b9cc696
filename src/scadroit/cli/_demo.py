"""What `scadroit demo` does."""

from functools import partial
from pathlib import Path

import click

from scadroit import datasets, metrics, pl, tl
from scadroit.cli._figures import as_png
from scadroit.cli._outputs import Writer, check_outputs, write_all, write_csv


def run_demo(out: Path) -> None:
    """Deconvolve the bundled mixtures, print the error, and write tables and figures."""
    check_outputs([out / "pie_map.png"], [])
    cells, bulk, slide = datasets.pancreas_cells(), datasets.pancreas_bulk(), datasets.pancreas_slide()
    click.echo(
        f"Reference: {cells.n_obs:,} human pancreas cells of {cells.obs['cell_type'].nunique()} types, from two donors "
        "(Baron et al. 2016).\nMixtures: simulated by pooling the cells of two other donors, so the truth is known.\n"
        "The first run compiles its kernels, and takes longer than later ones.\n"
    )
    tl.adroit_reference(cells, "cell_type", sample_key="donor")
    writers: dict[Path, Writer] = {}
    for name, rows, mixtures in (("bulk", "bulk samples", bulk), ("slide", "spots", slide)):
        tl.deconvolve(mixtures, cells)
        scores = metrics.evaluate(mixtures)
        click.echo(
            f"{mixtures.n_obs:>5,} simulated {rows + ':':<14}mean absolute error {scores['mae']:.3f}, "
            f"RMSE {scores['rmse']:.3f}, Pearson r {scores['pearson']:.3f}"
        )
        writers[out / f"{name}_proportions.csv"] = partial(write_csv, mixtures.obsm["proportions"].round(8))

    figures = {
        "pie_map.png": as_png(pl.spatial_pie, slide, size=1.4, title="Simulated pancreas slide"),
        "scatter_map.png": as_png(pl.spatial_scatter, slide, ["beta", "alpha", "acinar", "ductal"]),
        "composition.png": as_png(pl.composition, bulk, title="Simulated islet samples"),
    }
    writers |= {out / name: partial(Path.write_bytes, data=png) for name, png in figures.items()}
    write_all(writers)
    click.echo("\nWrote " + "\n      ".join(map(str, writers)))
