"""Draw the pictures in docs/images from the bundled data: python scripts/make_doc_figures.py"""

import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import scadroit as sa

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def save(name, axes, dpi=110):
    np.ravel(axes)[0].figure.savefig(buffer := io.BytesIO(), format="png", dpi=dpi)
    # A palette of 256 colours makes the file a third of the size.
    Image.open(buffer).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        FOLDER / f"{name}.png", optimize=True
    )
    plt.close("all")


def main():
    plt.switch_backend("agg")
    FOLDER.mkdir(parents=True, exist_ok=True)
    cells, slide, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_slide(), sa.datasets.pancreas_bulk()
    sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    sa.tl.deconvolve(slide, cells)
    sa.tl.deconvolve(bulk, cells)
    methods = ["likelihood", "adroit", "nnls"]
    for method in methods:
        sa.tl.deconvolve(bulk, cells, method=method, key_added=method)

    save(
        "pie_map",
        sa.pl.spatial_pie(slide, size=1.6, panel_size=(5.6, 4.3), title="Simulated pancreas slide", show=False),
        140,
    )
    save("scatter_map", sa.pl.spatial_scatter(slide, ["beta", "INS", "region"], size=1.6, show=False), 90)
    sa.tl.deconvolve(tissue := sa.datasets.pancreas_segmented(), cells)
    sa.tl.call_types(tissue)
    save("calls_map", sa.pl.spatial_calls(tissue, show=False))
    save("composition", sa.pl.composition(bulk, groupby="condition", sort_by="hba1c", show=False))
    sa.tl.intervals(bulk)
    types = ["beta", "alpha", "delta", "ductal"]
    save("intervals", sa.pl.composition(bulk, groupby="condition", sort_by="hba1c", cell_types=types, show=False))
    save("reference", sa.pl.reference(cells, n_genes=3, show=False))
    save("vs_truth", sa.pl.vs_truth(bulk, key=methods, show=False))
    save("association", sa.pl.association(bulk, "~ hba1c + age", cell_types=["beta", "alpha", "delta"], show=False))


if __name__ == "__main__":
    main()
