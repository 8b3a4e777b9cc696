from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.random import Generator
from tqdm import tqdm

from scadroit._core.model import NotApplicableError
from scadroit._core.scores import DETECTION_THRESHOLD, score_columns, score_overall, swapped_shares
from scadroit._core.threads import progress_options, thread_count
from scadroit._data.cells import label_cells
from scadroit._data.compositions import Compositions, Span, draw_counts, positive_count, random_compositions
from scadroit._data.containers import Container, resolve
from scadroit._data.formats import RESULT, header
from scadroit._data.messages import listing, warn
from scadroit._data.pooling import CellPool
from scadroit._data.result_slots import DEFAULT_KEY
from scadroit._data.values import Expression
from scadroit._methods import METHODS
from scadroit.tl._deconvolve import deconvolve
from scadroit.tl._reference import adroit_reference

_CELL_FOLDS = 3
_MIN_HELD_OUT_CELLS = 3  # fewer, repeated hundreds of times, would test those cells and not their type
_DONOR_SCATTER = 0.5  # standard deviation of the log of a share
_CONFUSED = 0.1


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
    data
        Cells with raw counts, in memory, backed or as a Dask array.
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
    capture
        Chance that a molecule is kept.
    max_folds
        Leave out only this many donors, chosen at random. Each fold takes one pass over the cells.
    layer
        Layer that holds the counts, if not `X`.
    use_raw
        Read `.raw`, which is otherwise never touched.
    mask_obs
        Cells to use, as a boolean array or the name of a boolean column.
    return_estimates
        Also return the held-out estimates.
    mod
        Modality of a MuData, or table of a SpatialData.
    rng
        Seed or NumPy generator.
    n_jobs
        Number of threads. By default, all cores.

    Returns
    -------
    A table with the method of lowest RMSE first. Each `method` has a row whose `cell_type` is `"overall"` and a row
    for each type, with the scores of :func:`scadroit.metrics.evaluate` and:

    `confusion`
        The largest share of cells that this type and one other were given in each other's place.
    `confused_with`
        That other type, if `confusion` is at least 0.1.
    `note`
        Why scores are missing. A method that needs more donors or samples is `"not applicable"`.

    With `return_estimates=True`, also an AnnData of the mixtures without their genes. It has `.obs["fold"]`,
    `.obsm["truth"]` and `.obsm[method]` for each method that applies, so scores and plots take it with `key=method`.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells = sa.datasets.pancreas_cells()
    >>> table = sa.tl.cross_validate(cells, "cell_type", sample_key="donor", methods=["nnls", "adroit"])
    >>> table.query("cell_type == 'overall'")["rmse"].lt(0.1).tolist()
    [True, True]
    """
    chosen = _choose_methods(methods)
    if compositions not in {"random", "donor"}:
        raise ValueError(f"compositions={compositions!r} is unknown. Choose 'random' or 'donor'.")
    rng, n_samples = np.random.default_rng(rng), positive_count(n_samples, "n_samples")
    target = resolve(data, mod, lambda member: groupby in member.obs_columns)
    cells = label_cells(target, groupby, sample_key, mask_obs)
    expression = Expression(target.adata, layer, use_raw, f"scadroit.tl.cross_validate(data, {groupby!r}, ...")
    pool = CellPool.open(expression, cells, thread_count(n_jobs))
    folds = list(_folds(pool, rng))
    if max_folds is not None:
        folds = [folds[k] for k in np.sort(rng.permutation(len(folds))[: positive_count(max_folds, "max_folds")])]
    shell = _shell(expression, pool)

    truths, notes = [], {}
    estimates: dict[str, list[pd.DataFrame]] = {method: [] for method in chosen}
    for name, held_out, testable in tqdm(folds, **progress_options("Cross-validating") | {"unit": "fold"}):
        totals = draw_counts(n_cells, n_samples, "n_cells", rng)
        mixtures = _mixtures(pool.take(held_out), name, testable, compositions, totals, capture, rng)
        applicable = [method for method in chosen if method not in notes]
        for method, outcome in _fit_fold(shell, pool.rows.index[~held_out], mixtures, applicable, n_jobs):
            if isinstance(outcome, NotApplicableError):
                notes[method] = f"not applicable: {outcome}"
                del estimates[method]
            else:
                estimates[method].append(outcome.reindex(columns=pool.names, fill_value=0.0))
        # A type that the fold's reference lacks can be neither found nor falsely found, so it is not scored.
        mixtures.obsm["truth"].loc[:, ~np.isin(np.arange(len(pool.names)), pool.types[~held_out])] = np.nan
        truths.append(mixtures.obsm["truth"])

    truth = pd.concat(truths)
    held = AnnData(obs=pd.DataFrame({"fold": pd.Categorical(np.repeat([f[0] for f in folds], n_samples))}, truth.index))
    held.obsm["truth"] = truth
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


def _folds(pool: CellPool, rng: Generator) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each fold's name, the mask of its held-out cells, and the mask of the types that it can test."""
    codes, names = pool.donors, pool.donor_names
    if len(names) < 2:
        codes = np.lexsort([rng.random(len(codes)), pool.types]).argsort() % _CELL_FOLDS
        names = np.array([f"split{k + 1}" for k in range(_CELL_FOLDS)], dtype=object)
    held = replace(pool, donors=codes, donor_names=names).n_cells
    testable = (held >= _MIN_HELD_OUT_CELLS) & (held < held.sum(axis=0))
    usable = testable.sum(axis=1) >= 2
    if not usable.any():
        raise ValueError(
            f"No donor or split has {_MIN_HELD_OUT_CELLS} cells each of two types that the other cells have too. "
            "If each donor gave a single type, leave out sample_key= to split the cells instead."
        )
    if not usable.all():
        warn(f"{listing(names[~usable])} gave too few cells or types to be mixed, and only serve in the reference.")
    for code in np.flatnonzero(usable):
        yield names[code], codes == code, testable[code]


def _shell(expression: Expression, pool: CellPool) -> AnnData:
    """Give an object for the references to be written to, which shares the user's matrix."""
    matrix = expression._matrix(expression.layer, use_raw=expression.use_raw)
    types, donors = np.full((2, matrix.shape[0]), -1)
    types[pool.rows.index], donors[pool.rows.index] = pool.types, pool.donors
    obs = {
        "type": pd.Categorical.from_codes(types, pool.names),
        "donor": pd.Categorical.from_codes(donors, pool.donor_names),
    }
    return AnnData(matrix, pd.DataFrame(obs, pd.RangeIndex(len(types)).astype(str)), pool.var.copy())


def _mixtures(
    pool: CellPool, name: str, testable: np.ndarray, kind: str, totals: np.ndarray, capture: float, rng: Generator
) -> AnnData:
    if kind == "random":
        most = int(min(testable.sum(), totals.min()))
        compositions = random_compositions(testable[None], (min(max(most // 2, 2), most), most), totals, rng)
    else:
        shares = pool.n_cells * testable * rng.lognormal(0, _DONOR_SCATTER, (len(totals), len(testable)))
        compositions = Compositions(shares, np.zeros(len(totals), np.intp), random=False)
    names = f"{name}_" + pd.RangeIndex(1, len(totals) + 1).astype(str)
    return pool.draw(compositions.numbers(totals, rng), names, rng, row_donors=compositions.donors, capture=capture)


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
        swapped = swapped_shares(estimate, truth)
        by_type = score_columns(estimate, truth, DETECTION_THRESHOLD)
        tested = by_type["n_present"] > 0
        by_type["confusion"] = pd.Series(swapped.max(axis=1)).where(tested)
        by_type["confused_with"] = pd.Series(types[swapped.argmax(axis=1)]).where(by_type["confusion"] >= _CONFUSED)
        by_type["note"] = np.where(tested, "", "in no mixture: too few cells, or in one donor only")
        table = pd.concat([score_overall(estimate, truth, DETECTION_THRESHOLD).assign(note=""), by_type])
        table = table[by_type.columns].assign(note=notes.get(method, table["note"].to_numpy()))
        table.insert(0, "cell_type", ["overall", *types])
        table.insert(0, "method", method)
        tables.append(table)
    order = np.argsort([table["rmse"].iloc[0] for table in tables], kind="stable")
    return pd.concat([tables[k] for k in order], ignore_index=True)
