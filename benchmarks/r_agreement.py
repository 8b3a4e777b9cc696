"""Compare Bisque and CSCD with the R packages, and time them on a large cohort.

`bundled` runs BisqueRNA itself, on the data that ship with the package, and fails if the results differ. It needs
Rscript with that package. `recorded` compares with the outputs of both R packages that data.md describes.
"""

import shutil
import subprocess
import tempfile
import time
import tracemalloc
from functools import partial
from importlib import resources
from pathlib import Path

import anndata as ad
import cases
import numpy as np
import pandas as pd
from common import parse, show

import scadroit as sa

# From peers/README.md: one thread, from data in memory to proportions.
R_SECONDS = {"bulk_islets_donors": {"bisque": 15, "cscd": 29}, "fadista": {"bisque": 17, "cscd": 30}}
MAX_GAP = 0.01


def best_seconds(run):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def from_cells(cells, bulk, method, genes=None):
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor", n_jobs=1)
    sa.tl.deconvolve(bulk, cells, method=method, genes=genes, n_jobs=1)
    return bulk.obsm["proportions"]


def bundled():
    with resources.as_file(resources.files("scadroit.datasets") / "baron_pancreas.h5ad") as path:
        cells, bulk = ad.read_h5ad(path), sa.datasets.pancreas_bulk()  # Bisque needs all four donors
    with tempfile.TemporaryDirectory() as folder:
        for name, table in {"cells": cells.to_df().T, "labels": cells.obs, "bulk": bulk.to_df().T}.items():
            table.to_csv(Path(folder) / f"{name}.csv")
        subprocess.run(["Rscript", Path(__file__).with_name("bisque.R").absolute()], cwd=folder, check=True)
        expected = pd.read_csv(Path(folder) / "proportions.csv", index_col=0)
    gaps = (from_cells(cells, bulk, "bisque") - expected).abs().to_numpy()
    if not gaps.max() <= MAX_GAP:
        raise SystemExit(f"Bisque differs from BisqueRNA by up to {gaps.max():.4f}, and may by {MAX_GAP}.")
    yield {"input": "bundled", "method": "bisque", "mean gap": gaps.mean(), "largest gap": gaps.max()}


def recorded(outputs):
    inputs = {
        "bulk_islets_donors": cases.CASES["bulk_islets_donors"](),
        "fadista": (cases.read("baron_pancreas_human"), cases.read("bulk_fadista_islets")),
    }
    for name, (cells, bulk) in inputs.items():
        r_markers = (outputs / f"{name}.cscd.genes").read_text().split()
        for method, genes in [("bisque", None), ("cscd", r_markers), ("cscd", None)]:
            run = partial(from_cells, cells, bulk, method, genes)
            expected = pd.read_csv(outputs / f"{name}.{method}.csv", index_col=0)
            gaps, seconds = abs(run()[expected.columns].to_numpy() - expected.to_numpy()), best_seconds(run)
            yield {
                "input": name,
                "method": method + (", R's markers" if genes else ""),
                "genes": bulk.uns["proportions"]["matching"]["n_used"],
                "mean gap": gaps.mean(),
                "largest gap": gaps.max(),
                "seconds": seconds,
                "times faster": round(R_SECONDS[name][method] / seconds),
            }


def large_cohort(n_samples=500, n_genes=20_000, n_types=10):
    rng = np.random.default_rng(0)
    means = rng.lognormal(-1, 1, n_genes) * rng.lognormal(0, 1, (n_types, n_genes))
    obs = pd.DataFrame({"cell_type": rng.integers(n_types, size=600), "donor": rng.integers(8, size=600)})
    cells = ad.AnnData(rng.poisson(means[obs["cell_type"]]).astype(np.float32), obs.rename(index=str))
    bulk = ad.AnnData(rng.poisson(500 * rng.dirichlet(np.ones(n_types), n_samples) @ means).astype(np.float32))
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    for method in ["bisque", "cscd"]:
        run = partial(sa.tl.deconvolve, bulk, cells, method=method, genes=list(bulk.var_names), n_jobs=1)
        seconds = best_seconds(run)
        tracemalloc.start()
        run()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {"method": method, "samples": n_samples, "genes": n_genes, "seconds": seconds, "added MB": peak // 10**6}


if __name__ == "__main__":
    folder = {"type": Path, "default": cases.DATA.parent / "bench" / "r_outputs", "help": "folder of R's results"}
    arguments = parse(__doc__, "recorded", "large_cohort", "bundled", r_outputs=folder)
    runs = {"recorded": partial(recorded, arguments.r_outputs), "large_cohort": large_cohort, "bundled": bundled}
    for section in arguments.sections:
        if section == "bundled" and len(arguments.sections) > 1 and not shutil.which("Rscript"):
            print("\nRscript is not installed, so BisqueRNA was not run.")
        else:
            show(section, pd.DataFrame(runs[section]()).set_index("method"), 4)
