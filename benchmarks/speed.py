"""Time the default method beside FlashDeconv, and a reference of a million cells on disk.

    ./run --extra dask --with flashdeconv==0.2.0 python benchmarks/speed.py

Each time is the median of several runs after one that compiles, except for the first result, which includes starting
Python, importing, reading the files and compiling. The two tools take turns.
"""

import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import anndata as ad
import cases
import numpy as np
import pandas as pd
import psutil
import slides
import workloads
from common import parse, show

import scadroit as sa
from scadroit._methods import METHODS


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def allocated_gb(work):
    """The peak of what NumPy, SciPy and the kernels allocate, whether or not they touch it."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e9


def resident_gb(work):
    """The peak of the whole process, sampled every 2 ms."""
    process, sizes, done = psutil.Process(), [], threading.Event()

    def watch():
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    work()
    done.set()
    return max(sizes) / 1e9


def ours(reference, mix, **options):
    def work():
        sa.tl.adroit_reference(reference, "cell_type", sample_key="donor")
        sa.tl.deconvolve(mix, reference, **options)

    return work


def rmse(found, mix):
    truth = mix.obsm["truth"]
    return np.sqrt(((found[truth.columns].fillna(0) - truth) ** 2).to_numpy().mean())


FIRST_RESULT = {
    "scadroit": "import scadroit as sa; sa.tl.adroit_reference(cells, 'cell_type'); sa.tl.deconvolve(spots, cells)",
    "FlashDeconv": "import flashdeconv; flashdeconv.tl.deconvolve(spots, cells, cell_type_key='cell_type')",
}


def in_a_new_process(program):
    files = [cases.DATA / f"{name}.h5ad" for name in ("wu_breast_ref", "st_her2_breast_H1")]
    start = "import sys, anndata; cells, spots = map(anndata.read_h5ad, sys.argv[1:]); "
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-W", "ignore", "-c", start + program, *files]
        subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)


def in_turns(work, theirs, n_runs):
    times = np.median([(seconds(work), seconds(theirs)) for _ in range(n_runs)], axis=0)
    return {"scadroit, s": times[0], "FlashDeconv, s": times[1], "ratio": times[1] / times[0]}


def once_compiled(reference, mix, n_runs):
    import flashdeconv

    work, theirs = (
        ours(reference, mix),
        partial(flashdeconv.tl.deconvolve, adata_ref=reference, cell_type_key="cell_type"),
    )
    work()
    theirs(mix[:3000].copy())
    row = in_turns(work, partial(theirs, mix), n_runs) | {"memory, GB": allocated_gb(work)}
    if "truth" in mix.obsm:
        row |= {"RMSE": rmse(mix.obsm["proportions"], mix), "FlashDeconv's RMSE": rmse(mix.obsm["flashdeconv"], mix)}
    return row


def beside_flashdeconv(sections, n_runs):
    table = {}
    if "first_result" in sections:
        table["first result"] = in_turns(*(partial(in_a_new_process, text) for text in FIRST_RESULT.values()), n_runs)
    for name, load in slides.SLIDES.items() if "slides" in sections else ():
        table[name] = once_compiled(*load()[:2], n_runs)
    for name in [name for name in ("visium", "hd_100k", "hd_1m") if name in sections]:
        table[name] = once_compiled(*workloads.WORKLOADS[name](), 1 if name == "hd_1m" else n_runs)
    if table:
        table = pd.DataFrame(table).T.round(3).astype(object).fillna("").rename_axis("work")
        show(f"Beside FlashDeconv {version('flashdeconv')}, the reference included", table)


def cohort():
    reference, mix = workloads.WORKLOADS["cohort"]()
    table = {}
    for method in sorted(METHODS.keys() - {"bisque"}):  # which refuses donors of one composition
        work = ours(reference, mix, method=method)
        work()
        table[method] = {"seconds": np.median([seconds(work) for _ in range(3)]), "memory, GB": allocated_gb(work)}
    show("500 bulk samples, the reference included", pd.DataFrame(table).T.rename_axis("method"), 2)


STEPS = {
    "Reference: sums and fits": "tl._reference.build_reference",
    "Matching genes": "tl._deconvolve.align",
    "Checking the mixtures": "tl._deconvolve.open_libraries",
    "Denoising": "_model.learning.known_components",
    "Choosing genes": "_model.learning.genes_for_rows",
    "Platform fit and unknown types": "_model.learning._part_cohort",
    "Adapting": "_model.learning.adapt",
    "Solving and judging rows": "tl._deconvolve.solve",
}


def profile():
    table = {}
    for name in ("visium", "hd_100k"):
        work, spent = ours(*workloads.WORKLOADS[name]()), Counter()
        work()

        def timed(step, function, spent=spent):
            def call(*arguments, **options):
                start = time.perf_counter()
                result = function(*arguments, **options)
                spent[step] += time.perf_counter() - start
                return result

            return call

        with ExitStack() as stack:
            for step, path in STEPS.items():
                stack.enter_context(
                    mock.patch(f"scadroit.{path}", timed(step, pkgutil.resolve_name(f"scadroit.{path}")))
                )
            total = sum(seconds(work) for _ in range(5))
        table[name] = {
            step: round(1000 * value / 5) for step, value in {**spent, "The rest": total - spent.total()}.items()
        }
    show("Milliseconds in each step", pd.DataFrame(table).rename_axis("step"))


def write_atlas(path, n_cells=1_000_000):
    """Repeat 20,000 cells of 46 types, without ever holding the whole."""
    import h5py
    import zarr

    cells = workloads.reference(20_000, 46)
    cells.X.indptr = cells.X.indptr.astype(np.int64)
    obs = pd.concat([cells.obs] * (n_cells // cells.n_obs), ignore_index=True).rename(index=str)
    is_zarr = path.suffix == ".zarr"
    getattr(ad.AnnData(obs=obs, var=cells.var), "write_zarr" if is_zarr else "write_h5ad")(path)
    store = zarr.open_group(path, mode="a", use_consolidated=False) if is_zarr else h5py.File(path, "a")
    ad.io.write_elem(store, "X", cells.X, dataset_kwargs={"indptr_dtype": "int64", "chunks": (1_000_000,)})
    for _ in range(n_cells // cells.n_obs - 1):
        ad.io.sparse_dataset(store["X"]).append(cells.X)
    zarr.consolidate_metadata(path) if is_zarr else store.close()


def summarise_atlas(path, how):
    def open_atlas():
        return ad.read_h5ad(path, backed="r") if how == "backed" else ad.experimental.read_lazy(path)

    def read_once():
        """With anndata's own reader, in blocks as memory allows."""
        matrix = open_atlas().X
        if how != "backed":
            return matrix.map_blocks(lambda block: np.zeros((1, 1)), chunks=(1, 1), meta=np.zeros((0, 0))).compute()
        return [matrix[start : start + 10_000].nnz for start in range(0, matrix.shape[0], 10_000)]

    def work():
        sa.tl.adroit_reference(open_atlas(), "cell_type", sample_key="donor")

    sa.tl.adroit_reference(sa.datasets.pancreas_cells(), "cell_type")
    memory = resident_gb(work)
    reading, summing = seconds(read_once), seconds(work)
    return {"read once, s": reading, "reference, s": summing, "ratio": summing / reading, "memory in all, GB": memory}


def atlas():
    table = {}
    for suffix, ways in {"h5ad": ["backed", "read_lazy"], "zarr": ["read_lazy"]}.items():
        with tempfile.TemporaryDirectory() as folder:
            write_atlas(path := Path(folder) / f"atlas.{suffix}")
            for how in ways:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                    table[f"{suffix}, {how}"] = fresh.submit(summarise_atlas, path, how).result()
    show("A reference of a million cells on disk", pd.DataFrame(table).T.rename_axis("store"), 2)


if __name__ == "__main__":
    names = "first_result", "slides", "visium", "hd_100k", "hd_1m", "cohort", "profile", "atlas"
    arguments = parse(__doc__, *names, runs={"type": int, "default": 5, "help": "of each tool beside FlashDeconv"})
    beside_flashdeconv(arguments.sections, arguments.runs)
    for run in (cohort, profile, atlas):
        if run.__name__ in arguments.sections:
            run()
