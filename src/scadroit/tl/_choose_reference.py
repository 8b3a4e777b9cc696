"""Find the reference of a fit, with the types that are to be fitted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scadroit._inputs.containers import Target
from scadroit._inputs.fractions import CellSizes
from scadroit._inputs.gene_names import is_mitochondrial
from scadroit._inputs.labels import as_text, storable_names, type_positions
from scadroit._messages import listing, logger, option
from scadroit._methods._method import Fractions
from scadroit._methods.adroit import reference_stability, specificity
from scadroit._reference.merging import merge_types
from scadroit._reference.reference import Reference
from scadroit._reference.selection import select_genes
from scadroit._storage.references import ReferenceLike, find_reference, load_reference, read_reference

type CellTypes = Sequence[str] | Mapping[str, str | Sequence[str]]


def choose_reference(
    target: Target, source: ReferenceLike | None, key: str | None, cell_types: CellTypes | None
) -> tuple[Reference, str, str | None]:
    """Give the reference, its key, and the `gene_symbols` that it was attached with."""
    gene_symbols = None
    if source is None:
        holder, key = find_reference(target.container, key, prefer=target.mod)
        reference, gene_symbols = read_reference(holder, key), holder.uns[key].get("gene_symbols")
    else:
        reference, key = load_reference(source, key)
    if isinstance(cell_types, Mapping):
        reference = _merged(reference, cell_types)
    elif cell_types is not None:
        positions = type_positions(cell_types, reference.types, reference.labels, "cell_types")
        reference = reference.take_types(pd.unique(positions))
    elif reference.droplets.any():
        logger.info("Left out %s, whose cells look like empty droplets.", listing(reference.labels[reference.droplets]))
        reference = reference.take_types(np.flatnonzero(~reference.droplets))
    if len(reference.types) < 2:
        raise ValueError(option("cell_types") + f" needs at least two cell types, not {listing(reference.types)}.")
    return reference, key, gene_symbols


def default_fractions(reference: Reference, cell_sizes: CellSizes | None) -> Fractions:
    """Give fractions of cells, except from a table of genes by types, which knows nothing of cells."""
    if "table" not in reference.params or cell_sizes is not None:
        return "cells"
    logger.info("The reference is a table of genes by types, so the result is each type's share of RNA.")
    return "rna"


def type_entries(reference: Reference) -> dict[str, Any]:
    """Give what a result records of the reference's types."""
    names = {"cell_types": reference.types.to_numpy(dtype=object), "labels": reference.labels}
    return names | {"colors": reference.colors, "cautions": reference.cautions, "levels": reference.levels}


def _merged(reference: Reference, groups: Mapping[str, str | Sequence[str]]) -> Reference:
    """Pool the cells of each group. Types that no group names stay as they are."""
    labels = np.where(reference.droplets, None, reference.labels)  # type: ignore[call-overload]
    members = [type_positions(types, reference.types, reference.labels, "cell_types") for types in groups.values()]
    if (repeated := np.bincount(np.concatenate([[0], *members])[1:], minlength=len(labels)) > 1).any():
        raise ValueError(option("cell_types") + f" puts {listing(reference.labels[repeated])} in two groups.")
    for name, positions in zip(groups, members, strict=True):
        labels[positions] = as_text(name)
    kept = np.flatnonzero(pd.notna(labels))
    into, labels = pd.factorize(labels[kept])
    merged = merge_types(reference.take_types(kept), into)
    listed, usable = merged.params["genes"] == "list", ~is_mitochondrial(merged.var)
    return replace(
        merged,
        types=storable_names(labels),
        labels=labels,
        selected=merged.selected if listed else select_genes(merged, usable, merged.params["genes"]),
        specificity=specificity(merged, np.arange(len(merged.var))),
        stability=reference_stability(merged),
    )
