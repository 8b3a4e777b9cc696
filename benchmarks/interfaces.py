"""Time every public function on each kind of input, and at ten times the size."""

import io
import tempfile
from functools import partial
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import workloads
from common import parse, show
from speed import allocated_gb, seconds

import scadroit as sa


def forms(folder):
    import dask.array as da

    def converted(convert):
        return lambda adata, _: ad.AnnData(convert(adata.X), adata.obs.copy(), adata.var, obsm=dict(adata.obsm))

    def stored(read):
        def store(adata, name):
            adata.write_h5ad(path := Path(folder) / f"{name}_{id(read)}.h5ad")
            return read(path)

        return store

    return {
        "CSR, float32": converted(lambda x: x),
        "CSR, int64": converted(lambda x: x.astype(np.int64)),
        "CSC": converted(lambda x: x.tocsc()),
        "dense, float32": converted(lambda x: x.toarray()),
        "dense, float64, by column": converted(lambda x: x.astype(float).toarray(order="F")),
        "CPM": converted(lambda x: x.multiply(1e6 / x.sum(axis=1)).tocsr().astype(np.float32)),
        "view": lambda adata, _: adata[np.arange(adata.n_obs) % 100 > 0],
        "Dask, in memory": converted(lambda x: da.from_array(x, chunks=(2000, -1), asarray=False)),
        "backed": stored(lambda path: ad.read_h5ad(path, backed="r")),
        "read_lazy": stored(ad.experimental.read_lazy),
    }


def inputs():
    import mudata

    cells, mix = workloads.reference(6000, 20), workloads.mixtures(3000, 20, 8000, 4)
    reference = sa.get.reference(sa.tl.adroit_reference(cells, "cell_type", sample_key="donor", copy=True))

    def timed(cells, mix, cells_mod=None, mod=None):
        steps = {
            "adroit_reference": partial(sa.tl.adroit_reference, cells, "cell_type", sample_key="donor", mod=cells_mod),
            "deconvolve": partial(sa.tl.deconvolve, mix, reference, mod=mod),
        }
        for name in ("intervals", "type_expression", "call_types", "purify"):
            steps[name] = partial(getattr(sa.tl, name), mix, mod=mod)
        return {name: seconds(work) for name, work in steps.items()}

    timed(cells.copy(), mix.copy())  # compiles
    with tempfile.TemporaryDirectory() as folder:
        table = {name: timed(form(cells, "cells"), form(mix, "mix")) for name, form in forms(folder).items()}
    both = mudata.MuData({"cells": cells, "mix": mix})
    table["MuData"] = timed(both, both, "cells", "mix")
    show("Seconds for 6,000 cells and 3,000 spots of 20 types", pd.DataFrame(table).T.rename_axis("input"), 2)


def drawn(plot, *arguments, **options):
    def work():
        np.ravel(plot(*arguments, show=False, **options))[0].figure.savefig(io.BytesIO(), format="png")
        plt.close("all")

    return work


def calls(n_cells, n_spots, n_types):
    cells, mix = workloads.reference(n_cells, n_types), workloads.mixtures(n_spots, n_types, 3000, 4)
    mix.obs["covariate"], mix.obs["nuclei"] = np.random.default_rng(0).normal(size=n_spots), 8
    fits = {
        f"deconvolve, {method}": lambda method=method: sa.tl.deconvolve(mix, cells, method=method)
        for method in ("nnls", "adroit", "likelihood")
    }
    return {
        "adroit_reference": lambda: sa.tl.adroit_reference(cells, "cell_type", sample_key="donor"),
        **fits,
        "intervals": lambda: sa.tl.intervals(mix),
        "type_expression": lambda: sa.tl.type_expression(mix),
        "type_expression, one type": lambda: sa.tl.type_expression(mix, "type00"),
        "differential_expression": lambda: sa.tl.differential_expression(mix, "~ covariate"),
        "call_types": lambda: sa.tl.call_types(mix),
        "purify": lambda: sa.tl.purify(mix),
        "merge_types": lambda: sa.tl.merge_types(mix, {"both": ["type00", "type01"]}, key_added="merged"),
        "calibrate": lambda: sa.tl.calibrate(mix, mix.obsm["truth"].iloc[:10]),
        "associate": lambda: sa.tl.associate(mix, "~ covariate"),
        "cross_validate": lambda: sa.tl.cross_validate(cells, "cell_type", sample_key="donor", methods="likelihood"),
        "get.reference": lambda: sa.get.reference(cells),
        "get.proportions": lambda: sa.get.proportions(mix),
        "get.residuals": lambda: sa.get.residuals(mix),
        "get.support": lambda: sa.get.support(mix),
        "get.cell_counts": lambda: sa.get.cell_counts(mix, "nuclei"),
        "sim.pseudobulk": lambda: sa.sim.pseudobulk(cells, "cell_type", n_samples=n_spots // 100),
        "sim.spots": lambda: sa.sim.spots(cells, "cell_type", n_spots=n_spots // 10),
        "metrics.evaluate": lambda: sa.metrics.evaluate(mix),
        "pl.spatial_pie": drawn(sa.pl.spatial_pie, mix),
        "pl.spatial_scatter": drawn(sa.pl.spatial_scatter, mix, color="type00"),
        "pl.spatial_calls": drawn(sa.pl.spatial_calls, mix),
        "pl.support": drawn(sa.pl.support, mix),
        "pl.composition": drawn(sa.pl.composition, mix),
        "pl.vs_truth": drawn(sa.pl.vs_truth, mix),
        "pl.reference": drawn(sa.pl.reference, cells),
        "pl.fit": drawn(sa.pl.fit, mix),
    }


def growth():
    table = {}
    for name, size in {
        "small": (2000, 2000, 20),
        "10 times": (20_000, 20_000, 20),
        "100 types": (2000, 2000, 100),
    }.items():
        measured = {call: (allocated_gb(work), seconds(work)) for call, work in calls(*size).items()}
        table[f"{name}, s"] = {call: round(time, 2) for call, (_, time) in measured.items()}
        table[f"{name}, MB"] = {call: round(1000 * memory) for call, (memory, _) in measured.items()}
    show("2,000 cells and spots of 20 types; ten times as many; and 100 types", pd.DataFrame(table).rename_axis("call"))


if __name__ == "__main__":
    sections = parse(__doc__, "inputs", "growth").sections
    plt.switch_backend("Agg")
    for run in (inputs, growth):
        if run.__name__ in sections:
            run()
