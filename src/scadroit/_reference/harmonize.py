"""Summarise cells from one source or from many, as if all came from one run whose molecules were counted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from scadroit._blocks.rows import Rows
from scadroit._reference.batches import fit_batches, split_batches
from scadroit._reference.molecules import (
    molecule_scales,
    other_assay,
    to_one_total,
    typical_values,
    values_per_molecule,
)
from scadroit._reference.reference import Statistics, Unit
from scadroit._reference.summarize import Correction, summarize, summarize_again

_BULK_MOLECULES = 1e7  # that a purified profile stands for
_UNLINKED_SIZES = (1 / 5, 2)  # as from neutrophils to monocytes, relative to the other types


@dataclass(frozen=True)
class Summary:
    """The statistics, and what was found on the way."""

    statistics: Statistics
    unit: Unit
    unlinked: np.ndarray
    """Mask of the types that share no batch with the bulk of the cells."""
    n_batches: int = 1
    n_unmeasured: int = 0
    """Genes that were left out, as no batch measured them in some type."""


def harmonize(
    cells: Rows,
    types: np.ndarray,
    donors: np.ndarray,
    batches: np.ndarray | None,
    *,
    read_unit: Callable[[np.ndarray], Unit],
    n_threads: int,
) -> Summary:
    """Take integer codes. Molecule counts from one source take one pass, and anything else up to two more.

    `read_unit` is given the survey of the cells, to refuse them or to tell their unit.
    """

    def summarized(groups: np.ndarray, correction: Correction | None, **options: Any) -> tuple[Statistics, np.ndarray]:
        return summarize(cells, types, groups, int(groups.max()) + 1, correction, **options, n_threads=n_threads)

    units: list[Unit] = []
    sources = np.zeros(len(cells), np.int64) if batches is None else batches
    runs = first_runs = _runs(sources, donors)
    found, survey = summarized(runs, None, check=lambda rows: units.append(read_unit(rows)))
    unit, totals, per_molecule = units[0], survey["total"], values_per_molecule(survey, cells.n_columns)

    if unit == "counts":
        sources = 2 * sources + other_assay(survey, per_molecule)
        runs = _runs(sources, donors)
        scales, coverage = molecule_scales(survey, per_molecule, types, runs), np.ones(len(cells))
    else:
        molecules = _BULK_MOLECULES if unit == "bulk" else float(np.median((totals / per_molecule)[totals > 0]))
        scales, coverage = to_one_total(totals, molecules, found.mean, of_cells=unit == "normalized")
    if np.array_equal(runs, first_runs):
        found = summarize_again(found, cells, types, runs, Correction(scales, coverage), n_threads=n_threads)
    else:
        found = summarized(runs, Correction(scales, coverage))[0]

    run_batches = np.empty(runs.max() + 1, np.int64)
    run_batches[runs] = sources
    run_batches = np.unique(run_batches, return_inverse=True)[1]
    if unit != "bulk":
        run_batches = split_batches(found, run_batches)
    if not run_batches.any():
        return Summary(found, unit, np.zeros(len(found.mean), bool))

    effects, own = fit_batches(found, run_batches), run_batches[runs]
    groups, coverage = effects.groups[own], coverage * effects.coverage[types, own]
    if unit == "counts" and groups.any():
        typical = typical_values(survey) * scales if batches is None else None
        scales = scales * _unlinked_scales(totals * scales / coverage, typical, types, groups)[groups]
    corrected = summarized(donors, Correction(scales, coverage, own, effects.factors, effects.measured))[0]
    unmeasured = found.mean.any(axis=0) & ~effects.factors.any(axis=0)
    detected = np.where(unmeasured, found.detected, corrected.detected)  # see Reference.unmeasured
    statistics = replace(corrected, molecules=found.molecules, detected=detected)
    return Summary(statistics, unit, np.bincount(types, groups == 0) == 0, len(effects.groups), int(unmeasured.sum()))


def _runs(sources: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Give a number to each pair of source and donor."""
    return np.unique(sources * (donors.max() + 1) + donors, return_inverse=True)[1] if sources.any() else donors


def _unlinked_scales(
    sizes: np.ndarray, typical: np.ndarray | None, types: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Give the factor for each group of batches that shares no type with group 0, so that its depth is unknown.

    Its types are taken to hold as much RNA as the others, on average. A donor, though, may have been sequenced like the
    rest: given the cells' `typical` values, only the depth that those show is removed, within plausible sizes.
    """

    def relative(values: np.ndarray) -> np.ndarray:
        by_type = pd.Series(np.where(sizes > 0, values, np.nan)).groupby([groups, types]).mean()
        logs = np.log(by_type).groupby(level=0).mean().to_numpy()
        return np.exp(logs - logs[0])

    wanted = 1 if typical is None else np.clip(relative(sizes) / relative(typical), *_UNLINKED_SIZES)
    return wanted / relative(sizes)
