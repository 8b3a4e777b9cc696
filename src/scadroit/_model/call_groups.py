"""From components to the types and coarse classes that are reported."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy  # loads its parts on first use

from scadroit._blocks.block import Block, take_rows
from scadroit._model.call_settings import CallSettings
from scadroit._model.calls import Caller
from scadroit._model.count_model import CountModel
from scadroit._model.hypotheses import posterior, summarize

_PART_SIZE = 50_000  # rows times types whose hypotheses are held at once
CALL = np.dtype(
    [("first", "i4"), ("second", "i4"), ("confidence", "f4"), ("coarse", "i4"), ("coarse_confidence", "f4")]
)


def without_twins(model: CountModel) -> CountModel:
    """Join the components that have one profile, between which learning would otherwise invent a difference."""
    codes: dict[bytes, int] = {}
    twins = np.array([codes.setdefault(profile.tobytes(), len(codes)) for profile in model.rows.profiles])
    join = twins == np.arange(len(codes))[:, None]
    to_types = join @ model.to_types / join.sum(axis=1, keepdims=True)
    return replace(model.take(join.argmax(axis=1)), to_types=to_types, cohort=join @ model.cohort)


def confused_classes(confusion: np.ndarray, settings: CallSettings) -> np.ndarray:
    """Give one number to the types that are often mistaken for each other."""
    sizes = np.sqrt(confusion.sum(axis=1) + 1)
    distances = scipy.spatial.distance.squareform(np.maximum(1 - confusion / np.outer(sizes, sizes), 0), checks=False)
    if not len(distances):
        return np.zeros(1, int)
    tree = scipy.cluster.hierarchy.linkage(distances, "average")
    return scipy.cluster.hierarchy.fcluster(tree, 1 - settings.class_confusion, "distance") - 1


@dataclass(frozen=True)
class Reporter:
    """Turns a block into a `CALL` for each row. The class after the last stands for the unknown components."""

    caller: Caller
    members: np.ndarray
    """Whether a component is reported as a type, components by types."""
    classes: np.ndarray
    """The coarse class of each type."""
    min_confidence: float

    @cached_property
    def _by_type(self) -> tuple[np.ndarray, np.ndarray]:
        return _grouped(self.members)

    @cached_property
    def _by_class(self) -> tuple[np.ndarray, np.ndarray]:
        return _grouped(self.members @ (self.classes[:, None] == np.arange(self.classes.max() + 1)))

    def __call__(self, block: Block, spill: np.ndarray, rna: np.ndarray) -> np.ndarray:
        parts = np.array_split(np.arange(len(rna)), rna.size // _PART_SIZE + 1)
        return np.concatenate([self._report(take_rows(block, rows), spill[rows], rna[rows]) for rows in parts])

    def _report(self, block: Block, spill: np.ndarray, rna: np.ndarray) -> np.ndarray:
        caller, settings = self.caller, self.caller.settings
        chances = posterior(caller.score(caller.damp(block), spill), settings.doubt, settings.doubt_counts)
        (types, type_odds), (classes, class_odds) = self._by_type, self._by_class
        fine = summarize(chances, types, len(type_odds), len(type_odds) - 1)
        coarse = summarize(chances, classes, len(class_odds), 0)
        larger_first = np.argsort(np.take_along_axis(rna, fine.calls, axis=1), axis=1, kind="stable")[:, ::-1]
        first, second = np.take_along_axis(fine.calls, larger_first, axis=1).T
        doublet = first != second
        confidence = fine.confidence * type_odds[first] * np.where(doublet, type_odds[second], 1)
        own = np.where(confidence < self.min_confidence, coarse.shares.argmax(axis=1), self.classes[first])
        report = np.empty(len(first), CALL)
        report["first"], report["second"], report["confidence"] = first, np.where(doublet, second, -1), confidence
        report["coarse"], report["coarse_confidence"] = own, coarse.present[np.arange(len(own)), own] * class_odds[own]
        return report


def _grouped(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each component's group, and the chance that a group's name is right: twins go under the first of them."""
    n_names = members.sum(axis=1)
    groups, odds = np.where(n_names, members.argmax(axis=1), members.shape[1]), np.ones(members.shape[1] + 1)
    np.minimum.at(odds, groups, 1 / np.maximum(n_names, 1))
    return groups, odds
