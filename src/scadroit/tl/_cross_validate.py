from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from tqdm import tqdm

from scadroit._blocks.threads import progress_options, thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.cells import label_cells
from scadroit._inputs.containers import Container, resolve
from scadroit._inputs.values import Expression
from scadroit._messages import listing
from scadroit._methods import METHODS
from scadroit._methods._method import NotApplicableError
from scadroit._storage.formats import RESULT, header
from scadroit._storage.results import DEFAULT_KEY
from scadroit.metrics._measures import DETECTION_THRESHOLD, score_columns, score_overall, swapped_shares
from scadroit.sim._cell_pool import CellPool
from scadroit.sim._requests import Span, draw_counts, positive_count
from scadroit.tl._deconvolve import deconvolve
from scadroit.tl._folds import split_folds
from scadroit.tl._reference import adroit_reference

_CONFUSED = 0.05


@shared_docs
def cross_validate(
    data: Container,
    groupby: str,
    *,
    sample_key: str | None = None,
    methods: str | Sequence[str] | None = None,
    compositions: Literal["random", "donor"] = "random",
    n_samples: int = 20,
    n_cells: Span = 500,
    capture: float = 1.0,
    max_folds: int | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_obs: str | np.ndarray | pd.Series | None = None,
    return_estimates: bool = False,
    mod: str | None = None,
    rng: Any = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame | tuple[pd.DataFrame, AnnData]:
    """Compare methods on your own reference, and find the cell types that it cannot tell apart.

    Each donor in turn is left out of the reference, and its cells are pooled into mixtures that every method then
    deconvolves. With one donor, a third of each type's cells is left out in turn. `data` is not changed.

    Parameters
    ----------
    data: {data_cells}
    groupby
        Column of `obs` with each cell's type.
    sample_key
        Column of `obs` with each cell's donor.
    methods
        Methods of :func:`deconvolve` to compare. By default, all.
    compositions
        `"random"` mixes at least half of the types in shares that are uniform on the simplex. `"donor"` scatters
        shares around those of the held-out cells, which is the kind of cohort that Bisque and CSCD assume.
    n_samples
        Number of mixtures in each fold.
    n_cells
        Number of cells in a mixture, or its lowest and highest value. About `(5, 15)` imitates Visium spots.
    capture: {capture}
    max_folds
        Leave out only this many donors, chosen at random. Each fold takes one pass over the cells.
    layer: {layer}
    use_raw: {use_raw}
    mask_obs: {mask_obs_cells}
    return_estimates
        Also return the held-out estimates.
    mod: {mod}
    rng: {rng}
    n_jobs: {n_jobs}

    Returns
    -------
    A table with the method of lowest RMSE first. Each `method` has a row whose `cell_type` is `"overall"` and a row
    for each type, with the scores of :func:`scadroit.metrics.evaluate` and:

    `confusion`
        The largest share of cells that this type and one other were given in each other's place.
    `confused_with`
        That other type, if `confusion` is at least 0.05.
    `note`
        Why scores are missing. A method that needs more donors or samples is `"not applicable"`.

    With `return_estimates=True`, also an AnnData of the mixtures without their genes. It has `.obs["fold"]`,
    `.obsm["truth"]` and `.obsm[method]` for each method that applies, so scores and plots take it with `key=method`.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells = sa.datasets.pancreas_cells()
    >>> table = sa.tl.cross_validate(cells, "cell_type", sample_key="donor", methods=["nnls", "adroit"])
    >>> table.pivot(index="cell_type", columns="method", values="rmse").columns.tolist()
    ['adroit', 'nnls']
    """
    chosen = _choose_methods(methods)
    if compositions not in {"random", "donor"}:
        raise ValueError(f"compositions={compositions!r} is unknown. Choose 'random' or 'donor'.")
    rng, n_samples = np.random.default_rng(rng), positive_count(n_samples, "n_samples")
    target = resolve(data, mod, lambda table: groupby in table.obs_columns)
    cells = label_cells(target, groupby, sample_key, mask_obs)
    expression = Expression(target.adata, layer, use_raw, f"scadroit.tl.cross_validate(data, {groupby!r}, ...")
    pool = CellPool.open(expression, cells, thread_count(n_jobs))
    folds, shell = split_folds(pool, max_folds, rng), _shell(expression, pool)

    truths, notes = [], {}
    estimates: dict[str, list[pd.DataFrame]] = {method: [] for method in chosen}
    for fold in tqdm(folds, **progress_options("Cross-validating") | {"unit": "fold"}):
        mixtures = fold.mixtures(compositions, draw_counts(n_cells, n_samples, "n_cells", rng), capture, rng)
        truths.append(mixtures.obsm.pop("truth"))
        for method, outcome in _fit_fold(shell, fold.training_rows, mixtures, list(estimates), n_jobs):
            if isinstance(outcome, NotApplicableError):
                notes[method] = f"not applicable: {outcome}"
                del estimates[method]
            else:
                estimates[method].append(outcome.reindex(columns=pool.names, fill_value=0.0))

    truth, names = pd.concat(truths), pd.Categorical([fold.name for fold in folds]).repeat(n_samples)
    held = AnnData(obs=pd.DataFrame({"fold": names}, truth.index), obsm={"truth": truth})
    for method, parts in estimates.items():
        held.obsm[method] = pd.concat(parts)
        types = {"cell_types": pool.names.to_numpy(dtype=object), "labels": pool.labels, "colors": cells.colors}
        held.uns[method] = header(RESULT) | types | {"method": method}
    table = _tabulate(held, chosen, notes)
    return (table, held) if return_estimates else table


def _choose_methods(methods: str | Sequence[str] | None) -> list[str]:
    chosen = list(dict.fromkeys(METHODS if methods is None else [methods] if isinstance(methods, str) else methods))
    if not chosen or not set(chosen) <= set(METHODS):
        raise ValueError(f"methods={methods!r} must name some of {listing(METHODS)}.")
    return chosen


def _shell(expression: Expression, pool: CellPool) -> AnnData:
    """Give an object for the references to be written to, which shares the user's matrix."""
    matrix = expression.matrix(expression.layer, use_raw=expression.use_raw)
    types, donors = np.full((2, matrix.shape[0]), -1)
    types[pool.rows.index], donors[pool.rows.index] = pool.types, pool.donors
    obs = {
        "type": pd.Categorical.from_codes(types, pool.names),
        "donor": pd.Categorical.from_codes(donors, pool.donor_names),
    }
    return AnnData(matrix, pd.DataFrame(obs, pd.RangeIndex(len(types)).astype(str)), pool.var.copy())


def _fit_fold(
    shell: AnnData, training: np.ndarray, mixtures: AnnData, methods: list[str], n_jobs: int | None
) -> list[tuple[str, pd.DataFrame | NotApplicableError]]:
    mask = np.zeros(shell.n_obs, bool)
    mask[training] = True
    outcomes: list[tuple[str, pd.DataFrame | NotApplicableError]] = []
    # Advice on a fold's small types or unmatched genes would concern objects that the user never sees.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        # The mixtures are sums of these very rows, so their totals are the cell sizes whatever the unit.
        adroit_reference(shell, "type", sample_key="donor", mask_obs=mask, unit="counts", n_jobs=n_jobs)
        for method in methods:
            try:
                deconvolve(mixtures, shell, method=method, n_jobs=n_jobs)
                outcomes.append((method, mixtures.obsm[DEFAULT_KEY]))
            except NotApplicableError as error:
                outcomes.append((method, error))
    return outcomes


def _tabulate(held: AnnData, methods: list[str], notes: dict[str, str]) -> pd.DataFrame:
    types, tables = held.obsm["truth"].columns, []
    for method in methods:
        truth = held.obsm["truth"].to_numpy()
        estimate = np.full(truth.shape, np.nan) if method in notes else held.obsm[method].to_numpy()
        estimate, truth = np.where(np.isnan(estimate + truth), np.nan, [estimate, truth])
        swapped = swapped_shares(estimate, truth, held.obs["fold"].cat.codes.to_numpy())
        by_type = score_columns(estimate, truth, DETECTION_THRESHOLD)
        tested = by_type["n_present"] > 0
        by_type["confusion"] = pd.Series(swapped.max(axis=1)).where(tested)
        by_type["confused_with"] = pd.Series(types[swapped.argmax(axis=1)]).where(by_type["confusion"] >= _CONFUSED)
        by_type["note"] = np.where(tested, "", "in no mixture: too few cells, or in one donor only")
        n_failed = np.isnan(estimate).all(axis=1).sum()
        note = f"{n_failed} of {len(truth)} mixtures got no estimate" if n_failed else ""
        table = pd.concat([score_overall(estimate, truth, DETECTION_THRESHOLD).assign(note=note), by_type])
        table = table[by_type.columns].assign(note=notes.get(method, table["note"].to_numpy()))
        table.insert(0, "cell_type", ["overall", *types])
        table.insert(0, "method", method)
        tables.append(table)
    order = np.argsort([table["rmse"].iloc[0] for table in tables], kind="stable")
    return pd.concat([tables[k] for k in order], ignore_index=True)
