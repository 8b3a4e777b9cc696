"""Matrices on disk and in Dask, threads, forks and interrupts."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import toy
from scipy import sparse
from sources import uneven_donors

import scadroit as sa
from scadroit._blocks import local_source
from scadroit._methods import METHODS, likelihood
from scadroit._methods import _solve as solve
from scadroit._model.settings import Settings


def spots(n=150):
    mixed = toy.mixtures(shares=n, n_cells=1, platform=0.3)
    mixed.X = sparse.csr_matrix(mixed.X)
    mixed.obs["slide"] = pd.Categorical(np.arange(n) % 2)
    return mixed


def uneven_cells():
    return uneven_donors(toy.cells())


def fitted(cells, mixed, **options):
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    sa.tl.deconvolve(mixed, cells, **options)
    return mixed.obsm["proportions"].to_numpy()


def stored(adata, how, path):
    layout, place = how.split()
    adata.X = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix, "dense": lambda x: x.toarray()}[layout](adata.X)
    if place == "dask":
        adata.X = da.from_array(adata.X, chunks=(37, 200), asarray=False)
        return adata
    if place == "zarr":
        adata.write_zarr(path)
    else:
        adata.write_h5ad(path := path.with_suffix(".h5ad"))
    return ad.read_h5ad(path, backed="r") if place == "backed" else ad.experimental.read_lazy(path)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(local_source, "DISK_BLOCK_VALUES", 9000)
    monkeypatch.setattr(likelihood, "Settings", partial(Settings, sample_rows=(60, 60)))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "how", ["csr backed", "csc backed", "dense backed", "csr lazy", "csr zarr", "dense zarr", "csr dask", "dense dask"]
)
def test_stored_matrices_give_the_same_results(how, tmp_path):
    cells, mixed = stored(uneven_cells(), how, tmp_path / "cells"), stored(spots(), how, tmp_path / "mixed")
    expected, options = spots(), {"library_key": "slide", "mask_obs": np.arange(150) % 7 > 0}
    for method in sorted(METHODS, key=lambda name: name == "likelihood"):
        found = fitted(cells, mixed, method=method, **options)
        np.testing.assert_allclose(found, fitted(uneven_cells(), expected, method=method, **options), atol=1e-5)
    for adata in (mixed, expected):
        sa.tl.intervals(adata)
    np.testing.assert_allclose(mixed.obsm["proportions_upper"], expected.obsm["proportions_upper"], atol=1e-4)
    np.testing.assert_allclose(sa.tl.type_expression(mixed).X, sa.tl.type_expression(expected).X, rtol=1e-2)
    np.testing.assert_allclose(
        sa.get.proportions(mixed).obs["proportions_fit"], expected.obs["proportions_fit"].dropna(), atol=1e-5
    )


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_a_lazily_opened_reference_and_result_can_be_used(cells, bulk, tmp_path, kind):
    sa.tl.deconvolve(bulk, cells)
    for name, adata in {"cells": cells, "bulk": bulk}.items():
        getattr(adata, f"write_{kind}")(tmp_path / f"{name}.{kind}")
    lazy = ad.experimental.read_lazy(tmp_path / f"bulk.{kind}")
    sa.tl.intervals(lazy)
    sa.tl.intervals(bulk)
    np.testing.assert_allclose(lazy.obsm["proportions_lower"], bulk.obsm["proportions_lower"], atol=1e-6)
    sa.tl.deconvolve(lazy, ad.experimental.read_lazy(tmp_path / f"cells.{kind}"))
    np.testing.assert_allclose(lazy.obsm["proportions"], bulk.obsm["proportions"], atol=1e-6)


def test_memory_follows_the_block_size(cells, tmp_path, monkeypatch):
    mixed = toy.mixtures(shares=20_000, n_cells=2)
    mixed.X = sparse.csr_matrix(mixed.X)
    mixed.write_h5ad(tmp_path / "spots.h5ad")
    monkeypatch.setattr(local_source, "DISK_BLOCK_VALUES", 100_000)
    monkeypatch.setattr(likelihood, "Settings", partial(Settings, sample_rows=(200, 200)))
    backed = ad.read_h5ad(tmp_path / "spots.h5ad", backed="r")
    sa.tl.deconvolve(backed, cells, n_jobs=2)  # compiles
    tracemalloc.start()
    sa.tl.deconvolve(backed, cells, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (mixed.X.data.nbytes + mixed.X.indices.nbytes) / 3


@pytest.mark.usefixtures("small_blocks")
def test_a_cluster_gives_the_same_result_despite_losing_a_worker(tmp_path, monkeypatch):
    from dask.distributed import Client, LocalCluster

    expected, marker = fitted(uneven_cells(), spots()), tmp_path / "die"
    cells, mixed = stored(uneven_cells(), "csr dask", None), stored(spots(), "csr dask", None)
    driver = os.getpid()

    def read_or_die(chunk):
        """Stand in for reading. The first worker to come here after the marker appears is killed."""
        assert os.getpid() != driver
        try:
            marker.unlink()
        except FileNotFoundError:
            return chunk
        os._exit(1)

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path), "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        for adata in (cells, mixed):
            adata.X = adata.X.map_blocks(read_or_die, meta=adata.X._meta)
        sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
        # The worker dies in the last pass, when the model has been learned.
        prepare = sa.tl._deconvolve.solve
        monkeypatch.setattr(sa.tl._deconvolve, "solve", lambda *arguments: (marker.touch(), prepare(*arguments))[1])
        sa.tl.deconvolve(mixed, cells)
    assert not marker.exists()
    np.testing.assert_allclose(mixed.obsm["proportions"], expected, atol=1e-5)


def _fit_anew(_=None):
    return fitted(toy.cells(), spots(400), n_jobs=2)


def test_calls_from_threads_agree():
    expected = _fit_anew()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(_fit_anew, range(4)):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="forking is the default only on Linux")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_process_can_fit_after_its_parent():
    expected, context = _fit_anew(), multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(_fit_anew()), daemon=True)
    child.start()
    np.testing.assert_array_equal(results.get(timeout=120), expected)
    child.join()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_an_interrupt_stops_the_work_and_changes_nothing(cells, monkeypatch, request):
    mixed, solve_block, calls = spots(2000), solve._solve_block, []
    monkeypatch.setattr(local_source, "MEMORY_BLOCK_VALUES", 5000)

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)
        return solve_block(*arguments)

    monkeypatch.setattr(solve, "_solve_block", interrupted)
    before = toy.snapshot(mixed)
    # A job in a shell's background starts with the signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    with pytest.raises(KeyboardInterrupt):
        sa.tl.deconvolve(mixed, cells, n_jobs=2)
    time.sleep(0.1)
    assert toy.snapshot(mixed) == before
    assert len(calls) < 10  # of about a hundred blocks


def test_kernels_work_where_no_cache_can_be_written():
    script = """
import numba.core.caching, numpy as np
numba.core.caching.CacheImpl._locator_classes = []  # as when every folder is read-only
from scadroit._blocks.block import column_sums, empty_block
print(column_sums(empty_block(2), np.ones(0)))
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[0. 0.]\n"
    )


def test_overlapping_calls_give_blas_its_threads_back():
    from threadpoolctl import threadpool_info, threadpool_limits

    from scadroit._blocks.threads import serial_blas

    def counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    with threadpool_limits(2, "blas"):
        before, first, second = counts(), serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        assert not before or 1 in counts()
        first.__exit__(None, None, None)
        second.__exit__(None, None, None)
        assert counts() == before
