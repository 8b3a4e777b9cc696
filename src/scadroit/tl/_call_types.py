from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from scadroit._blocks.block import Block, join_blocks
from scadroit._blocks.rows import Rows
from scadroit._blocks.threads import serial_blas, thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container, prepare_to_write
from scadroit._messages import option, warn
from scadroit._model.call_groups import CALL, Reporter, confused_classes, without_twins
from scadroit._model.call_settings import CallSettings
from scadroit._model.calls import Caller, learn_caller
from scadroit._storage.calls import CLASSES, check_call_columns, write_calls
from scadroit._storage.formats import without_none
from scadroit._storage.models import FittedMixtures, read_fit
from scadroit._storage.results import DEFAULT_KEY, Result, editable_record, read_result
from scadroit.tl._merge_types import group_labels
from scadroit.tl._neighbourhood import Neighbourhood

_MAX_NAMED = 3


@shared_docs
def call_types(
    data: Container,
    *,
    min_confidence: float = 0.6,
    coarse: Mapping[str, Sequence[str]] | str | None = None,
    spatial_key: str | None = "spatial",
    library_key: str | None = None,
    layer: str | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Container | None:
    """Name the one or two types in each cell, bead or small bin, with the probability that the call is right.

    With coordinates, RNA that spills over from neighbouring cells is allowed for, so that it does not pass for a second
    cell. Two cells of one type count as a singlet. Spots that hold more than two cells keep their proportions instead.

    Parameters
    ----------
    data
        An object that :func:`deconvolve` has fitted with the default method.
    min_confidence
        Calls below this probability are classed as uncertain.
    coarse
        The coarse classes, as in `{"T cell": ["CD4 T", "CD8 T"]}`, beside which each other type is a class of its own;
        or a level of the reference's labels. By default its broadest level, or else the types that these data confuse.
    spatial_key
        Key of the coordinates in `obsm`. With `None`, or if there are none, neighbours are not used.
    library_key
        Column of `obs` that names slides, whose cells are never neighbours. The libraries of the fit, and the slides
        that Squidpy or SpatialData know of, are kept apart without it.
    layer: {layer_moved}
    key: {key}
    mod: {mod}
    n_jobs: {n_jobs}
    copy: {copy}

    Returns
    -------
    `None`, or the copy. With the default key, these slots are written. They are missing for rows without an estimate.

    `.obs["proportions_first"]`, `.obs["proportions_second"]`
        The most likely call, with the type that gave more RNA first. The second is missing in a singlet.
    `.obs["proportions_confidence"]`
        The probability that the row holds exactly these types.
    `.obs["proportions_class"]`
        `"singlet"`, `"doublet"` or `"uncertain"`.
    `.obs["proportions_coarse"]`, `.obs["proportions_coarse_confidence"]`
        The coarse class of the row's main cell, and the probability that the row holds it. It is `"unknown"` for a cell
        of a type that the reference lacks.
    `.uns["proportions"]["calls"]`
        Parameters, each type's coarse class, and each library's mean share of RNA from neighbours.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, tissue = sa.datasets.pancreas_cells(), sa.datasets.pancreas_segmented()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(tissue, cells)
    >>> sa.tl.call_types(tissue)
    >>> tissue.obs["proportions_class"].value_counts().idxmax()
    'singlet'
    """
    if not 0 <= min_confidence <= 1:
        raise ValueError(option("min_confidence", min_confidence) + " is no probability. Give one such as 0.6.")
    result, n_threads, settings = read_result(data, key, mod), thread_count(n_jobs), CallSettings()
    check_call_columns(result.target.adata, key)
    if not copy:
        prepare_to_write(result.target.adata)
    class_names = _given_classes(result, coarse)
    neighbourhood = Neighbourhood.read(result, spatial_key, library_key)
    labels = result.labels.to_numpy()

    report = np.full(result.target.adata.n_obs, np.array((-1, -1, np.nan, -1, np.nan), CALL))
    with serial_blas():
        libraries, confusion = _learn(result, layer, neighbourhood, settings, n_threads)
        if class_names is None:
            class_names = _named_classes(confused_classes(confusion, settings), labels, confusion.sum(axis=1))
        classes, names = pd.factorize(class_names)
        for rows, spill, rna, caller, members in libraries:
            reporter = Reporter(caller, members, classes, min_confidence)
            report[rows.index] = rows.stack(reporter, spill, rna, description="Calling")

    unknown = "no reference type" if "unknown" in names else "unknown"
    kinds = np.select([report["first"] < 0, report["confidence"] < min_confidence], [-1, 2], report["second"] >= 0)
    columns = {
        "first": pd.Categorical.from_codes(report["first"], labels),
        "second": pd.Categorical.from_codes(report["second"], labels),
        "confidence": report["confidence"].clip(0, 1),
        "class": pd.Categorical.from_codes(kinds, CLASSES),
        "coarse": pd.Categorical.from_codes(report["coarse"], [*names, unknown]).remove_unused_categories(),
        "coarse_confidence": report["coarse_confidence"].clip(0, 1),
    }
    params = {"min_confidence": min_confidence, "spatial_key": spatial_key, "library_key": library_key}
    target = result.target.for_writing(copy=copy)
    write_calls(target.adata, key, columns)
    editable_record(target.adata, key)["calls"] = {
        "params": without_none(params),
        "coarse": class_names,
        "unknown": unknown,
        "spill_over": np.array([one.spill.sum(dtype=float) / len(one.spill) for one in libraries]),
    }
    return target.container if copy else None


class _Library(NamedTuple):
    """Tables by row are sent to the workers of a cluster, so they are kept small: `rna` is in 255ths."""

    rows: Rows
    spill: np.ndarray
    rna: np.ndarray
    caller: Caller
    members: np.ndarray


def _learn(
    result: Result, layer: str | None, neighbourhood: Neighbourhood, settings: CallSettings, n_threads: int
) -> tuple[list[_Library], np.ndarray]:
    """Learn each library's cells, and how often each two types are confused in all of them."""
    fit = read_fit(result, layer, "scadroit.tl.call_types(data, ...", n_threads, needs_counts=True)
    _warn_of_crowds(fit, settings)
    rna = np.multiply(fit.rna, 255, out=np.empty(fit.rna.shape, np.uint8), casting="unsafe")
    libraries, confusion = [], np.zeros((rna.shape[1], rna.shape[1]))
    for positions, rows, fitted in fit.libraries():
        model, depth = without_twins(fitted), float(np.median(fit.depths[positions]))
        sample, spill = neighbourhood.survey(fit, positions, settings, n_threads)
        block = join_blocks(rows.take(sample).sum(_listed, description="Reading"))
        caller, of_components = learn_caller(model, block, depth, spill[sample], settings, n_threads)
        confusion += model.to_types.T @ of_components @ model.to_types
        libraries.append(_Library(rows, spill, rna[positions], caller, model.to_types > 0))
    return libraries, confusion


def _listed(block: Block) -> list[Block]:
    return [block]


def _warn_of_crowds(fit: FittedMixtures, settings: CallSettings) -> None:
    some = slice(None, None, len(fit.rna) // settings.sample_rows + 1)
    rest = np.median(np.sort(fit.rna[some], axis=1)[:, :-2].sum(axis=1))
    if rest > settings.crowded_share and np.median(fit.depths[some]) > settings.crowded_depth:
        warn(
            f"A typical row has {rest:.0%} of its RNA outside its two largest types, as in spots of many cells. Calls "
            "and their confidence hold only for rows of one or two cells. For larger spots, use the proportions."
        )


def _given_classes(result: Result, coarse: Mapping[str, Sequence[str]] | str | None) -> np.ndarray | None:
    """Name each type's class as the user or the reference did."""
    if coarse is None:
        levels = result.record.get("levels", {})
        coarse = min(levels, key=lambda name: len(set(levels[name])), default=None)
    return None if coarse is None else group_labels(result, coarse, "coarse")


def _named_classes(classes: np.ndarray, labels: np.ndarray, abundance: np.ndarray) -> np.ndarray:
    """Name each type's class after its most common types."""
    names, order = np.empty(len(labels), object), np.argsort(-abundance, kind="stable")
    for code in np.unique(classes):
        members = list(labels[order[classes[order] == code]])
        if len(members) > _MAX_NAMED:
            members[_MAX_NAMED - 1 :] = [f"{len(members) - _MAX_NAMED + 1} others"]
        names[classes == code] = " or ".join(members)
    return names
