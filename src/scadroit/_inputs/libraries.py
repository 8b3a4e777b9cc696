"""Read which mixtures to fit, on the scale of counts and with the reference's genes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scadroit._blocks.block import Block, column_sums
from scadroit._blocks.rows import Rows, join_lists
from scadroit._blocks.survey import survey_rows
from scadroit._inputs.alignment import MIN_GENES, Alignment
from scadroit._inputs.containers import Target
from scadroit._inputs.labels import encode
from scadroit._inputs.values import Expression, count_scales
from scadroit._messages import logger, option
from scadroit._model.problem import Problem

MAX_LIBRARIES = 1000


@dataclass(frozen=True)
class Library:
    """Mixtures that share a platform correction: one slide, or else all of them."""

    name: str
    problem: Problem
    totals: np.ndarray
    """Of each non-empty row's values, as they are stored."""

    @property
    def index(self) -> np.ndarray:
        """Positions of its non-empty rows in the object."""
        return self.problem.mixtures.index


def chosen_rows(target: Target, mask_obs: str | np.ndarray | pd.Series | None) -> np.ndarray:
    """Mask the rows that the user chose and that Space Ranger did not mark as outside the tissue."""
    mask = target.mask(mask_obs, "obs")
    if "in_tissue" in target.adata.obs.columns:
        codes, values = encode(target.obs_column("in_tissue", "in_tissue"))
        mask &= ~np.isin(codes, [k for k, value in enumerate(values) if value.lower() in {"0", "false"}])
        if not mask.any():
            raise ValueError("obs['in_tissue'] is 0 for every chosen spot. Delete that column to fit them anyway.")
    return mask


def split_libraries(target: Target, mask: np.ndarray, library_key: str | None) -> dict[str, np.ndarray]:
    """Give the positions of the chosen rows of each library."""
    if library_key is None:
        return {"all": np.flatnonzero(mask)}
    codes, names = encode(target.obs_column(library_key, "library_key"))
    if n_missing := (codes[mask] < 0).sum():
        raise ValueError(
            f"{n_missing:,} rows have no value in "
            + option("library_key", library_key)
            + ". Fill it in, or use "
            + option("mask_obs")
            + "."
        )
    groups = pd.Series(np.flatnonzero(mask)).groupby(codes[mask])
    if groups.ngroups > MAX_LIBRARIES:
        raise ValueError(
            option("library_key", library_key)
            + f" has {groups.ngroups:,} different values, and the limit is {MAX_LIBRARIES:,}. Choose a column that "
            "names slides or batches."
        )
    return {names[code]: rows.to_numpy() for code, rows in groups}


def open_libraries(
    expression: Expression, alignment: Alignment, libraries: dict[str, np.ndarray], n_threads: int
) -> list[Library]:
    """Check all values in one pass, and pose each library's problem. Libraries without counts are left out."""
    everything = expression.rows(np.sort(np.concatenate(list(libraries.values()))), n_threads)
    surveyed = {name: _survey(replace(everything, index=index)) for name, index in libraries.items()}
    expression.check(np.concatenate([survey for survey, _ in surveyed.values()]))
    reference, matched = alignment.reference, alignment.targets >= 0

    opened = []
    for name, (survey, column_totals) in surveyed.items():
        filled = survey["total"] > 0
        if not filled.any():
            continue
        if filled.sum() == 1:
            logger.info("Library %r is a single mixture, so nothing is learned from variation between samples.", name)
        scales = count_scales(survey[filled], everything.n_columns)
        rows = replace(everything, index=libraries[name][filled], scales=scales)
        problem = Problem(
            reference=reference,
            mixtures=rows.move_columns(alignment.targets, len(reference.var)),
            depths=survey["total"][filled] * scales,
            n_detected=survey["positive"][filled],
            gene_totals=np.bincount(alignment.targets[matched], column_totals[matched], len(reference.var)),
            usable=alignment.usable,
            genes_given=alignment.genes_given,
            spatial="spatial" in expression.adata.obsm or "spatialdata_attrs" in expression.adata.uns,
            n_threads=n_threads,
        )
        opened.append(Library(name, problem, survey["total"][filled]))
    return opened


def count_expressed(libraries: list[Library]) -> int:
    """Count the usable genes that have counts on both sides, and refuse if they are too few."""
    problem = libraries[0].problem
    n_expressed = np.count_nonzero(sum(library.problem.gene_totals[problem.genes] for library in libraries))
    if n_expressed < min(MIN_GENES, max(len(problem.genes), 1)):
        raise ValueError(
            f"The names match, but only {n_expressed} usable genes have counts in both the mixtures and the reference. "
            "Check that the right layer is used, and that the reference suits this tissue."
        )
    return int(n_expressed)


def _survey(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    surveys, column_totals = rows.sum(_survey_block, combine=join_lists, description="Checking values")
    return np.concatenate(surveys), column_totals


def _survey_block(block: Block) -> tuple[list[np.ndarray], np.ndarray]:
    survey = survey_rows(block)
    with np.errstate(all="ignore"):  # bad values are reported once all are seen
        return [survey], column_sums(block, count_scales(survey, block.n_columns))
