"""Compare Bisque and CSCD with the outputs and the times of the R packages, and time them on a large cohort.

python benchmarks/r_agreement.py [SHARED]
"""

import argparse
import runpy
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

import scadroit as sa

# From bench/README.md: one thread, from data in memory to proportions.
R_SECONDS = {"bulk_islets_donors": {"bisque": 15, "cscd": 29}, "fadista": {"bisque": 17, "cscd": 30}}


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


def agreement(shared):
    cases, outputs = runpy.run_path(str(shared / "bench/cases.py")), shared / "bench/r_outputs"
    inputs = {
        "bulk_islets_donors": cases["CASES"]["bulk_islets_donors"](),
        "fadista": (cases["read"]("baron_pancreas_human"), cases["read"]("bulk_fadista_islets")),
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", nargs="?", type=Path, default=Path("../shared"))
    warnings.simplefilter("ignore", UserWarning)
    for rows in [agreement(parser.parse_args().shared), large_cohort()]:
        print(pd.DataFrame(rows).round(4).to_string(index=False), end="\n\n")
