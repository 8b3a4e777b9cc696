from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scadroit._blocks.block import Block, as_csr
from scadroit._blocks.threads import serial_blas, thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container
from scadroit._inputs.labels import encode
from scadroit._messages import warn
from scadroit._model.expression import estimate_profiles, sum_rows
from scadroit._model.expression_sums import type_counts
from scadroit._spatial.derived import with_rows_of
from scadroit._storage.appearance import appearance
from scadroit._storage.models import FittedMixtures, read_fit
from scadroit._storage.results import DEFAULT_KEY, Result, read_result
from scadroit.tl._expression_inputs import lost_genes, read_prior, with_whole_depths

_MAX_VALUES = 250_000_000


@shared_docs
def type_expression(
    data: Container,
    cell_type: str | None = None,
    *,
    groupby: str | None = None,
    layer: str | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    n_jobs: int | None = None,
) -> AnnData:
    """Estimate what each cell type expresses in the mixtures, or split one type's counts out of them.

    Each gene is regressed on the types' shares of RNA, starting from the reference's profile. A change can be traced
    to a type only as far as that type's share varies between rows. Otherwise, and for rare types, the estimate stays
    near the reference's, moved to the mixtures' platform.

    Parameters
    ----------
    data
        An object that :func:`deconvolve` has written to. Rows and genes may have been subset since.
    cell_type
        The type whose counts to split out of every row. Without it, the profiles of all types are returned.
    groupby
        Column of `obs` whose groups, such as conditions or regions, each get their own profiles. Counts are always
        split by the profiles of all rows.
    layer: {layer_moved}
    key: {key}
    mod: {mod}
    n_jobs: {n_jobs}

    Returns
    -------
    A new AnnData with the genes of `data`, which is not changed.

    Without `cell_type`, `X` holds counts per million, with a row for each type, or for each group and type. `obs` has
    `cell_type`, the type's mean `rna_share`, and the `groupby` column.

    With `cell_type`, `X` is sparse, with that type's part of every value of `data`. The parts of all types add up to
    the observed values, except in rows without an estimate, which are empty. `obs` gains the type's `rna_share`, and
    coordinates and images are carried along. A gene that changes in one type changes in the parts of all that express
    it, so compare groups with :func:`differential_expression`.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> sa.tl.type_expression(bulk).to_df()["GCG"].idxmax()
    'alpha'
    >>> sa.tl.type_expression(bulk, "beta").shape == bulk.shape
    True
    """
    result, n_threads = read_result(data, key, mod), thread_count(n_jobs)
    wanted = (
        None if cell_type is None else result.proportions.columns.get_loc(result.columns([cell_type], "cell_type")[0])
    )
    codes, names = _groups(result, groupby)
    if wanted is not None and groupby is not None:
        warn(
            "groupby= has no effect on split counts: profiles for each group would write the groups into the counts. "
            "To compare groups within a type, use scadroit.tl.differential_expression."
        )
        codes, names = _groups(result, None)
    fit = read_fit(result, layer, "scadroit.tl.type_expression(data, ...", n_threads)
    fit = with_whole_depths(fit.take(fit.depths > 0))
    if (codes[fit.rows.index] < 0).any():
        raise ValueError(f"Some rows have no value in groupby={groupby!r}. Fill it in, or subset the rows.")
    present, groups = np.unique(codes[fit.rows.index], return_inverse=True)
    n_genes = fit.rows.n_columns
    if len(present) * n_genes * fit.rna.shape[1] > _MAX_VALUES:
        raise ValueError(
            f"groupby={groupby!r} has {len(present):,} groups, whose profiles would exceed {_MAX_VALUES:,} values. "
            "Choose a column with a few groups of many rows each."
        )
    rows = fit.rows.select(np.arange(n_genes))
    with serial_blas():
        masks = (groups == code for code in range(len(present)))
        sums = [sum_rows(rows.take(mask), fit.scales[mask], fit.depths[mask], fit.rna[mask]) for mask in masks]
        profiles = estimate_profiles(sums, read_prior(fit, np.arange(n_genes)), n_threads)
    if wanted is None:
        return _profile_table(fit, profiles, groups, names[present], groupby)
    parts = rows.sum(partial(_split_block, profiles[0], wanted), fit.rna, description="Splitting")
    return _split_table(fit, sparse.vstack(parts, format="csr"), wanted)


def _groups(result: Result, groupby: str | None) -> tuple[np.ndarray, np.ndarray]:
    if groupby is None:
        return np.zeros(len(result.proportions), np.intp), np.array(["all"], dtype=object)
    return encode(result.target.obs_column(groupby, "groupby"))


def _split_block(profiles: np.ndarray, wanted: int, block: Block, rna: np.ndarray) -> list[sparse.csr_array]:
    return [as_csr(type_counts(block, rna, profiles, wanted))]


def _profile_table(
    fit: FittedMixtures, profiles: np.ndarray, groups: np.ndarray, names: np.ndarray, groupby: str | None
) -> AnnData:
    types = fit.result.proportions.columns
    obs = pd.DataFrame(
        {
            "cell_type": pd.Categorical(np.tile(types, len(names)), types),
            "rna_share": pd.DataFrame(fit.rna).groupby(groups).mean().to_numpy().ravel(),
        },
        index=types if groupby is None else [f"{name}: {cell_type}" for name in names for cell_type in types],
    )
    if groupby is not None:
        obs["group" if groupby in obs else groupby] = pd.Categorical(names.repeat(len(types)), names)
    values = profiles.transpose(0, 2, 1).reshape(len(obs), -1)
    colors = {"cell_type_colors": np.array(appearance(fit.result)[1], dtype=object)}
    totals = 1 if lost_genes(fit) else values.sum(axis=1, keepdims=True)
    return AnnData(1e6 * values / totals, obs, fit.expression.var.copy(), colors)


def _split_table(fit: FittedMixtures, counts: sparse.csr_array, wanted: int) -> AnnData:
    source, index = fit.result.target.adata, fit.rows.index
    lengths, shares = np.zeros(source.n_obs + 1, counts.indptr.dtype), np.full(source.n_obs, np.nan)
    lengths[index + 1], shares[index] = np.diff(counts.indptr), fit.rna[:, wanted]
    matrix = sparse.csr_matrix((counts.data, counts.indices, lengths.cumsum()), (source.n_obs, counts.shape[1]))
    split = with_rows_of(fit.result.target, np.ones(source.n_obs, bool), matrix, fit.expression.var.copy())
    split.obs["rna_share"] = shares
    return split
