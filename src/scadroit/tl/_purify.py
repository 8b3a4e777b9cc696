from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scadroit._blocks.block import Block, as_block
from scadroit._blocks.local_source import LocalSource
from scadroit._blocks.rows import Rows
from scadroit._blocks.threads import serial_blas, thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container, prepare_to_write
from scadroit._inputs.labels import encode
from scadroit._messages import listing
from scadroit._model.call_settings import CallSettings
from scadroit._model.purification import CALLED_ROW, learn_purifier, purified
from scadroit._storage.calls import read_calls
from scadroit._storage.formats import PURIFIED, check_key, header
from scadroit._storage.models import FittedMixtures, read_fit
from scadroit._storage.results import DEFAULT_KEY, Result, read_result
from scadroit.tl._neighbourhood import Neighbourhood


@shared_docs
def purify(
    data: Container,
    *,
    layer: str | None = None,
    key: str = DEFAULT_KEY,
    key_added: str = "purified",
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Container | None:
    """Take each row's second cell, and the RNA from cells around it, out of its counts.

    What is left is the expected part of the first cell, for all genes, to normalise and cluster as usual. The less
    confident a call, the less is removed. The result leans towards the called type, so it cannot confirm the call.

    Parameters
    ----------
    data
        An object that :func:`call_types` has written to. Purify before dropping rows, as they are others' neighbours.
    layer: {layer_moved}
    key: {key}
    key_added
        Name of the new layer.
    mod: {mod}
    n_jobs: {n_jobs}
    copy: {copy}

    Returns
    -------
    `None`, or the copy. With the default `key_added`, these slots are written:

    `.layers["purified"]`
        Sparse values between 0 and the counts, which are not whole numbers. Rows without a call are unchanged. For a
        Dask array it is a Dask array.
    `.uns["purified"]`
        The key of the result that was used.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, tissue = sa.datasets.pancreas_cells(), sa.datasets.pancreas_segmented()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(tissue, cells)
    >>> sa.tl.call_types(tissue)
    >>> sa.tl.purify(tissue)
    >>> bool(tissue.layers["purified"].sum() < tissue.X.sum())
    True
    """
    result, n_threads, settings = read_result(data, key, mod), thread_count(n_jobs), CallSettings()
    adata, calls = result.target.adata, _called_rows(result)
    check_key(adata, key_added, PURIFIED)
    if not copy:
        prepare_to_write(adata)
    params = result.record.get("calls", {}).get("params", {})
    neighbourhood = Neighbourhood.read(result, params.get("spatial_key"), params.get("library_key"))
    fit = read_fit(result, layer, "scadroit.tl.purify(data, ...", n_threads, needs_counts=True)
    if fit.expression.layer == key_added:
        raise ValueError(f".layers[{key_added!r}] holds the counts that are to be purified. Choose another key_added=.")
    if not fit.expression.var.index.equals(adata.var_names):
        raise ValueError(
            "The fit used .raw, whose genes a layer cannot hold. Fit, call and purify data.raw.to_adata() instead."
        )

    spill, purifiers = np.zeros((adata.n_obs, fit.rna.shape[1] + 1), np.float16), []
    calls["scale"][fit.rows.index], reference = fit.scales, fit.profiles
    with serial_blas():
        for code, (positions, rows, _) in enumerate(fit.libraries()):
            sample, spill[rows.index] = neighbourhood.survey(fit, positions, settings, n_threads)
            calls["library"][rows.index[calls["first"][rows.index] >= 0]] = code
            index = rows.index[sample]
            index = index[(calls["first"][index] >= 0) & (calls["second"][index] < 0)]
            singlets = replace(fit.rows, index=index).select(np.arange(adata.n_vars))
            purifiers.append(learn_purifier(reference, singlets, calls[index], spill[index], settings))
        values = _for_all_rows(fit, partial(purified, purifiers), calls, spill)

    target = result.target.for_writing(copy=copy)
    target.adata.layers[key_added] = values
    target.adata.uns[key_added] = header(PURIFIED) | {"key": key}
    return target.container if copy else None


def _called_rows(result: Result) -> np.ndarray:
    """Read the calls, with types by their position. The one after the last stands for unknown types."""
    table, types = read_calls(result.target.adata, result.key), pd.Index(result.labels)
    calls = np.full(len(table), np.array((-1, -1, -1, 0, 1), CALLED_ROW))
    for name in ("first", "second"):
        codes, names = encode(table[name].astype("category").cat.remove_unused_categories())
        if foreign := [label for label in names if label not in types]:
            raise ValueError(
                f".obs['{result.key}_{name}'] holds {listing(foreign)}, which the fit does not know. Run "
                "scadroit.tl.call_types again, and purify before renaming types."
            )
        calls[name] = np.append(types.get_indexer(names), -1)[codes]
    unknown = table["coarse"].isin([result.record.get("calls", {}).get("unknown")]).to_numpy() & (calls["first"] >= 0)
    calls["first"][unknown], calls["second"][unknown] = len(types), -1
    calls["confidence"] = table["confidence"].mask(unknown, table["coarse_confidence"]).fillna(0).clip(0, 1)
    return calls


def _for_all_rows(fit: FittedMixtures, function: Callable[..., sparse.csr_array], *per_row: np.ndarray) -> Any:
    """Join what `function` gives for each block into one matrix, which is lazy if the counts are."""
    source = fit.rows.source
    if isinstance(source, LocalSource):
        rows = Rows(source, np.arange(len(per_row[0])))
        parts = rows.sum(partial(_listed, function), *per_row, description="Purifying")
        return sparse.csr_matrix(sparse.vstack(parts, format="csr"))
    import dask.array as da

    matrix = fit.expression.matrix(fit.expression.layer, use_raw=fit.expression.use_raw).rechunk({1: -1})
    arrays = [da.from_array(values, (matrix.chunks[0], *values.shape[1:]), name=False) for values in per_row]
    axes = [part for values in arrays for part in (values, "ik"[: values.ndim])]
    meta = sparse.csr_matrix((0, 0), dtype=np.float32)
    task = partial(_of_chunk, function)
    return da.blockwise(task, "ij", matrix, "ij", *axes, meta=meta, concatenate=True, align_arrays=False)


def _listed(function: Callable[..., sparse.csr_array], block: Block, *per_row: np.ndarray) -> list[sparse.csr_array]:
    return [function(block, *per_row)]


def _of_chunk(function: Callable[..., sparse.csr_array], chunk: Any, *per_row: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix(function(as_block(chunk, np.arange(chunk.shape[0])), *per_row))
