from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container, prepare_to_write
from scadroit._inputs.labels import as_text, storable_names, type_positions
from scadroit._messages import MissingError, choices, listing
from scadroit._storage.formats import RESULT, check_key
from scadroit._storage.merged import write_merged
from scadroit._storage.results import DEFAULT_KEY, Result, read_result


@shared_docs
def merge_types(
    data: Container,
    groups: Mapping[str, str | Sequence[str]] | str,
    *,
    key: str = DEFAULT_KEY,
    key_added: str = "merged",
    mod: str | None = None,
    copy: bool = False,
) -> Container | None:
    """Add up cell types into broader ones, as a result of its own.

    Nothing is fitted again, so the fine shares add up to the broad ones exactly. Every function that reads a result
    takes this one with `key=`. Intervals allow for the errors of a group's parts cancelling.

    Parameters
    ----------
    data: {data_result}
    groups
        The types in each group, as in `{"T cells": ["CD4 T", "CD8 T"]}`. Other types stay as they are. Or the name of a
        coarser column of labels that was passed to :func:`adroit_reference` in `groupby`.
    key: {key}
    key_added
        Key of the merged result.
    mod: {mod}
    copy: {copy}

    Returns
    -------
    `None`, or the copy. The slots are those of :func:`deconvolve`, under `key_added`. A group takes the place of its
    first type, and the colour of its largest. With the default key there is also:

    `.obsm["merged_parts"]`
        The shares of the types that were fitted.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> sa.tl.merge_types(bulk, {"endocrine": ["alpha", "beta", "delta", "gamma"]}, key_added="broad")
    >>> sa.tl.intervals(bulk, key="broad")
    >>> "endocrine" in bulk.obsm["broad_lower"]
    True
    """
    result = read_result(data, key, mod)
    codes, labels = pd.factorize(group_labels(result, groups, "groups"))
    if len(labels) < 2:
        raise ValueError("groups puts every type in one group, whose share is always 1. Keep at least two.")
    if key_added == key:
        raise ValueError(f"key_added={key_added!r} would overwrite the result that is merged. Choose another key.")
    check_key(result.target.adata, key_added, RESULT)
    if not copy:
        prepare_to_write(result.target.adata)
    entries, target = _type_entries(result, codes, labels), result.target.for_writing(copy=copy)
    write_merged(result, target.adata, key_added, codes, entries)
    return target.container if copy else None


def group_labels(result: Result, groups: Mapping[str, str | Sequence[str]] | str, argument: str) -> np.ndarray:
    """Give each type's broader label, from the groups or from the name of a level."""
    return _labels_of_level(result, groups) if isinstance(groups, str) else _labels_of_groups(result, groups, argument)


def _labels_of_level(result: Result, level: str) -> np.ndarray:
    if level not in (levels := result.record.get("levels", {})):
        raise MissingError(
            f"{level!r} is no level of this result's labels, which has {choices(level, levels)}. Pass the groups, as "
            "in {'T cells': ['CD4 T', 'CD8 T']}, or give scadroit.tl.adroit_reference both columns of labels in "
            "groupby= and fit again."
        )
    return _per_type(result, levels[level])


def _labels_of_groups(result: Result, groups: Mapping[str, str | Sequence[str]], argument: str) -> np.ndarray:
    if not isinstance(groups, Mapping) or not groups or not all(len(types) for types in groups.values()):
        raise ValueError(f"{argument} must name the types in each group, as in {{'T cells': ['CD4 T', 'CD8 T']}}.")
    labels, n_groups = result.labels.to_numpy(object, copy=True), np.zeros(len(result.labels), int)
    for name, types in groups.items():
        positions = type_positions(types, result.proportions.columns, result.labels, argument)
        labels[positions] = as_text(name)
        n_groups[positions] += 1
    if (n_groups > 1).any():
        raise ValueError(f"{argument} puts {listing(result.labels[n_groups > 1])} in two groups. Keep each in one.")
    if taken := set(labels[n_groups == 0]) & set(labels[n_groups == 1]):
        raise ValueError(
            f"{listing(sorted(taken))} names both a group and a type outside it. Add that type to the group, or "
            "choose another name."
        )
    return labels


def _per_type(result: Result, values: np.ndarray) -> np.ndarray:
    """Put an entry of the record in the order of the table, whose columns may have been moved."""
    return pd.Series(values, result.record["cell_types"]).reindex(result.proportions.columns).to_numpy(object)


def _type_entries(result: Result, codes: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """Give each group the colour and cautions of its largest type, and keep the levels that are still coarser."""
    largest = result.proportions.mean().fillna(0).reset_index(drop=True).groupby(codes).idxmax().to_numpy()
    levels = {name: _per_type(result, values) for name, values in result.record.get("levels", {}).items()}
    entries = {
        "cell_types": storable_names(labels).to_numpy(object),
        "labels": labels,
        "colors": result.colors.to_numpy(object)[largest],
        "levels": {name: of[largest] for name, of in levels.items() if (of[largest][codes] == of).all()},
    }
    if "cautions" in result.record:
        entries["cautions"] = _per_type(result, result.record["cautions"])[largest]
    return entries
