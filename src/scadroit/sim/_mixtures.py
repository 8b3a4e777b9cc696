from __future__ import annotations

from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.random import Generator
from scipy import sparse

from scadroit._blocks.threads import thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.cells import label_cells
from scadroit._inputs.containers import Container, resolve
from scadroit._inputs.values import Expression
from scadroit.sim._cell_pool import CellPool
from scadroit.sim._draws import weighted_cells
from scadroit.sim._requests import (
    Compositions,
    Proportions,
    Span,
    draw_counts,
    given_compositions,
    positive_count,
    random_compositions,
)


@shared_docs
def pseudobulk(
    data: Container,
    groupby: str,
    *,
    sample_key: str | None = None,
    n_samples: int | None = None,
    n_types: Span | None = None,
    proportions: Proportions | None = None,
    n_cells: Span | None = None,
    capture: float = 1.0,
    layer: str | None = None,
    use_raw: bool = False,
    mask_obs: str | np.ndarray | pd.Series | None = None,
    mod: str | None = None,
    rng: Any = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Sum labelled cells into bulk samples of known composition.

    With `sample_key` alone, each sample is the sum of all cells of one donor. With any of `n_samples`, `n_types`,
    `proportions` and `n_cells`, or without `sample_key`, cells are drawn with replacement.

    Parameters
    ----------
    data: {data_cells}
    groupby: {groupby_cells}
    sample_key
        Column of `obs` with each cell's donor. Every sample then comes from one donor.
    n_samples
        Number of samples to draw. By default 50, or one for each row of `proportions`.
    n_types
        Number of types present in a sample, or its lowest and highest value. By default, all. Their shares are
        uniform on the simplex.
    proportions
        Shares to use in place of random ones: a dict from type to share, or a DataFrame whose rows are taken in turn.
    n_cells
        Number of cells in a sample, or its lowest and highest value. By default, 1,000.
    capture: {capture}
    layer: {layer}
    use_raw: {use_raw}
    mask_obs: {mask_obs_cells}
    mod: {mod}
    rng: {rng}
    n_jobs: {n_jobs}

    Returns
    -------
    Counts, with the fractions of cells in `.obsm["truth"]`, `.obs["n_cells"]`, and the donor in `.obs[sample_key]`.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells = sa.datasets.pancreas_cells()
    >>> list(sa.sim.pseudobulk(cells, "cell_type", sample_key="donor").obs_names)
    ['human1', 'human2']
    >>> bulk = sa.sim.pseudobulk(cells, "cell_type", n_samples=3, n_types=6)
    >>> (bulk.obsm["truth"] > 0).sum(axis=1).tolist()
    [6, 6, 6]
    """
    rng = np.random.default_rng(rng)
    pool = _open(data, groupby, sample_key, layer, use_raw, mask_obs, mod, n_jobs, "pseudobulk")
    if sample_key is not None and all(option is None for option in (n_samples, n_types, proportions, n_cells)):
        numbers, donors, n_pooled = pool.n_cells, np.arange(len(pool.donor_names)), len(pool.donors)
        design = sparse.csr_array((np.ones(n_pooled), (pool.donors, np.arange(n_pooled))))
        bulk = pool.mix(design, numbers, pd.Index(pool.donor_names.tolist()), capture, rng)
    else:
        names = _row_names("sample", n_samples, proportions, 50)
        totals = draw_counts(1000 if n_cells is None else n_cells, len(names), "n_cells", rng)
        compositions = _compositions(pool, proportions, n_types, totals, rng)
        numbers, donors = compositions.numbers(totals, rng), compositions.donors
        bulk = pool.draw(numbers, names, rng, row_donors=donors, capture=capture)
    return _annotate(bulk, numbers, sample_key, pool.donor_names[donors])


@shared_docs
def spots(
    data: Container,
    groupby: str,
    *,
    scheme: Literal["cells", "weighted"] = "cells",
    sample_key: str | None = None,
    n_spots: int | None = None,
    n_types: Span | None = None,
    proportions: Proportions | None = None,
    n_cells: Span | None = None,
    capture: float | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_obs: str | np.ndarray | pd.Series | None = None,
    mod: str | None = None,
    rng: Any = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Pool a few labelled cells into each of many spots of known composition.

    Parameters
    ----------
    data: {data_cells}
    groupby: {groupby_cells}
    scheme
        `"cells"` sums whole cells, drawn with replacement, and thins their molecules. `"weighted"` is the AdRoit
        paper's: the sum of 10 different cells of each type, times that type's share. It allows any share, such as 1%,
        and its values are no whole numbers.
    sample_key
        Column of `obs` with each cell's donor. Every spot then comes from one donor.
    n_spots
        Number of spots. By default 1,000, or one for each row of `proportions`.
    n_types
        Number of types present in a spot, or its lowest and highest value. By default, 1 to 5. Their shares are
        uniform on the simplex.
    proportions
        Shares to use in place of random ones: a dict from type to share, or a DataFrame whose rows are taken in turn.
        Whole cells meet them on average.
    n_cells
        Number of cells in a spot, or its lowest and highest value. By default, 5 to 15. With `"weighted"`, the number
        of cells of each type.
    capture
        Chance that a molecule is kept. By default 0.3 for `"cells"`, and 1 for `"weighted"`.
    layer: {layer}
    use_raw: {use_raw}
    mask_obs: {mask_obs_cells}
    mod: {mod}
    rng: {rng}
    n_jobs: {n_jobs}

    Returns
    -------
    Counts, with the fractions of cells in `.obsm["truth"]`, `.obs["n_cells"]`, and the donor in `.obs[sample_key]`.
    `.obsm["spatial"]` lays the spots on a grid, on which neighbours are unrelated.

    Examples
    --------
    >>> import scadroit as sa
    >>> rare = {"delta": 0.02, "alpha": 0.49, "beta": 0.49}
    >>> mixed = sa.sim.spots(sa.datasets.pancreas_cells(), "cell_type", scheme="weighted", proportions=rare, n_spots=2)
    >>> mixed.obsm["truth"]["delta"].round(3).tolist()
    [0.02, 0.02]
    """
    if scheme not in {"cells", "weighted"}:
        raise ValueError(f"scheme={scheme!r} is unknown. Choose 'cells' or 'weighted'.")
    rng, names = np.random.default_rng(rng), _row_names("spot", n_spots, proportions, 1000)
    pool = _open(data, groupby, sample_key, layer, use_raw, mask_obs, mod, n_jobs, "spots")
    n_types = (1, 5) if n_types is None and proportions is None else n_types
    if scheme == "weighted":
        per_type = positive_count(10 if n_cells is None else n_cells, "n_cells")
        compositions = _compositions(pool, proportions, n_types, np.full(len(names), len(pool.names) * per_type), rng)
        numbers = per_type * (compositions.shares > 0)
        design = weighted_cells(pool.types, pool.donors, compositions.shares, compositions.donors, per_type, rng)
        mixed = pool.mix(design, compositions.shares, names, 1 if capture is None else capture, rng)
    else:
        totals = draw_counts((5, 15) if n_cells is None else n_cells, len(names), "n_cells", rng)
        compositions = _compositions(pool, proportions, n_types, totals, rng)
        numbers = compositions.numbers(totals, rng)
        mixed = pool.draw(
            numbers, names, rng, row_donors=compositions.donors, capture=0.3 if capture is None else capture
        )
    y, x = np.divmod(np.arange(len(names), dtype=np.float64), np.ceil(np.sqrt(len(names))))
    mixed.obsm["spatial"] = np.column_stack([x, y])
    return _annotate(mixed, numbers, sample_key, pool.donor_names[compositions.donors])


def _open(
    data: Container,
    groupby: str,
    sample_key: str | None,
    layer: str | None,
    use_raw: bool,
    mask_obs: str | np.ndarray | pd.Series | None,
    mod: str | None,
    n_jobs: int | None,
    function: str,
) -> CellPool:
    target = resolve(data, mod, lambda table: groupby in table.obs_columns)
    cells = label_cells(target, groupby, sample_key, mask_obs)
    expression = Expression(target.adata, layer, use_raw, f"scadroit.sim.{function}(data, {groupby!r}, ...")
    return CellPool.open(expression, cells, thread_count(n_jobs))


def _row_names(stem: str, n_rows: int | None, proportions: Proportions | None, default: int) -> pd.Index:
    if n_rows is None:
        n_rows = len(proportions) if isinstance(proportions, pd.DataFrame) else default
    numbers = pd.RangeIndex(1, positive_count(n_rows, f"n_{stem}s") + 1)
    return stem + numbers.astype(str).str.zfill(len(str(n_rows)))


def _compositions(
    pool: CellPool, proportions: Proportions | None, n_types: Span | None, room: np.ndarray, rng: Generator
) -> Compositions:
    if proportions is None:
        return random_compositions(pool.n_cells > 0, n_types, room, rng)
    if n_types is not None:
        raise ValueError("proportions= already says which types are present. Leave out n_types=.")
    return given_compositions(pool, proportions, len(room))


def _annotate(mixtures: AnnData, numbers: np.ndarray, sample_key: str | None, donors: np.ndarray) -> AnnData:
    mixtures.obs["n_cells"] = numbers.sum(axis=1)
    if sample_key is not None:
        mixtures.obs[sample_key] = pd.Categorical(donors)
    return mixtures
