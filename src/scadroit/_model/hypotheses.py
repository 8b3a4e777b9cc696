"""Score each row as one cell or as two, and add the hypotheses up by type.

With profiles `p` that sum to 1, a row's spill-over `s` from each component and its damped counts `y`, the hypothesis
that the share `w` of its own RNA is of component `a` and the rest of `b` has

    mean   m[g] = (1 - sum of s) * (w * p[a, g] + (1 - w) * p[b, g]) + sum over c of s[c] * p[c, g]
    score  log prior[a, b, w] + evidence / (1 + sum of y / saturation) * sum over g of y[g] * log m[g]

A singlet has `w = 1`. Only genes with counts enter the sum.
"""

from typing import NamedTuple

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import inlined, kernel

_LANES = 16  # rows are padded to a multiple of this, so that loops over genes have no scalar tail
_IMPOSSIBLE = -1e30


class Scoring(NamedTuple):
    """What the rows of a library share. Arrays are float32."""

    profiles: np.ndarray
    """Genes by components."""
    singlet_priors: np.ndarray
    """Logs, components by `spill_levels`."""
    spill_levels: np.ndarray
    """Factors on a singlet's spill-over. The first, which is 1, holds for doublets too."""
    pair_priors: np.ndarray
    """Logs, components by components by `splits`."""
    splits: np.ndarray
    evidence: float
    saturation: float
    max_spill: float
    n_anchors: int


class Scored(NamedTuple):
    """The hypotheses that were tried for each row: all singlets, and then each anchor with every other component."""

    anchors: np.ndarray
    """Rows by anchors."""
    scores: np.ndarray
    """Rows by 1 + anchors by components."""
    splits: np.ndarray
    """The anchor's expected share, shaped like the scores."""


class Summary(NamedTuple):
    """The posterior of each row, over groups of components."""

    calls: np.ndarray
    """The two groups of the most likely call. They are the same in a singlet."""
    confidence: np.ndarray
    alone: np.ndarray
    """Rows by groups, like the next two: the chance that the row holds this group only."""
    present: np.ndarray
    """The chance that it holds this group at all."""
    shares: np.ndarray
    """The group's expected share."""


@inlined
def _log(value: np.float32) -> np.float32:
    """Give the natural log to within 1e-4, in steps that vectorise, as the library's log does not."""
    bits = np.float32(value).view(np.int32)
    x = np.int32(np.int32(bits & 0x7FFFFF) | 0x3F800000).view(np.float32)
    series = np.float32(0.44718) + x * np.float32(-0.056571)
    series = np.float32(-1.741794) + x * (np.float32(2.821203) + x * (np.float32(-1.469957) + x * series))
    return np.float32(np.int32(np.int32(bits >> 23) - 127)) * np.float32(0.6931472) + series


@inlined
def _log_likelihood(
    counts: np.ndarray, base: np.ndarray, profiles: np.ndarray, component: int, share: np.float32, n: int
) -> np.float32:
    total = np.float32(0)
    for j in range(n):
        total += counts[j] * _log(base[j] + share * profiles[component, j])
    return total


@kernel
def score_rows(block: Block, scoring: Scoring, spill: np.ndarray) -> Scored:
    """Try all singlets, and then the pairs of the components that are in the best hypotheses so far."""
    n_rows, (n_genes, n_components) = len(block.starts), scoring.profiles.shape
    n_levels, n_splits = len(scoring.spill_levels), len(scoring.splits)
    anchors = np.empty((n_rows, scoring.n_anchors), np.int64)
    scores = np.empty((n_rows, scoring.n_anchors + 1, n_components), np.float32)
    splits = np.empty((n_rows, scoring.n_anchors + 1, n_components), np.float32)
    room = (n_genes // _LANES + 1) * _LANES
    profiles, vectors = np.zeros((n_components, room), np.float32), np.zeros((3, room), np.float32)
    counts, spilled, base = vectors[0], vectors[1], vectors[2]
    tried, best = np.empty((n_components, max(n_levels, n_splits))), np.empty(n_components)

    for i in range(n_rows):
        start, n_values, total, spill_total = block.starts[i], block.ends[i] - block.starts[i], 0.0, 0.0
        n = (n_values + _LANES - 1) // _LANES * _LANES
        for j in range(n):
            counts[j] = spilled[j] = 0
        for j in range(n_values):
            counts[j], gene = block.data[start + j], block.indices[start + j]
            total += counts[j]
            for k in range(n_components):
                profiles[k, j] = scoring.profiles[gene, k]
        for k in range(n_components):
            spill_total += spill[i, k]
            for j in range(n if spill[i, k] > 0 else 0):
                spilled[j] += spill[i, k] * profiles[k, j]
        evidence = scoring.evidence / (1 + total / scoring.saturation)

        for slot in range(scoring.n_anchors + 1):
            anchor = 0
            if slot:
                for k in range(n_components):
                    anchor = k if best[k] > best[anchor] else anchor
                anchors[i, slot - 1], best[anchor] = anchor, _IMPOSSIBLE
            n_tried = n_splits if slot else n_levels
            for t in range(n_tried):
                level = min(scoring.spill_levels[0 if slot else t], scoring.max_spill / (spill_total + 1e-9))
                own, split = 1 - level * spill_total, scoring.splits[t] if slot else 0.0
                for j in range(n):
                    base[j] = np.float32(level) * spilled[j] + np.float32(own * split) * profiles[anchor, j]
                for k in range(n_components):
                    if not slot or best[k] > _IMPOSSIBLE:
                        fit = _log_likelihood(counts, base, profiles, k, np.float32(own * (1 - split)), n)
                        prior = scoring.pair_priors[anchor, k, t] if slot else scoring.singlet_priors[k, t]
                        tried[k, t] = evidence * fit + prior
            for k in range(n_components):
                scores[i, slot, k], splits[i, slot, k] = _IMPOSSIBLE, 0
                if slot and best[k] <= _IMPOSSIBLE:  # an anchor, whose pairs have been tried
                    continue
                top, mass, moment = _IMPOSSIBLE, 0.0, 0.0
                for t in range(n_tried):
                    top = max(top, tried[k, t])
                for t in range(n_tried):
                    term = np.exp(np.float32(tried[k, t] - top))
                    mass += term
                    moment += term * scoring.splits[t] if slot else 0.0
                scores[i, slot, k], splits[i, slot, k] = top + _log(np.float32(mass)), moment / mass
                best[k] = max(best[k], scores[i, slot, k]) if slot else scores[i, slot, k]
    return Scored(anchors, scores, splits)


def posterior(scored: Scored, temperature: float) -> Scored:
    """Turn the scores into probabilities."""
    odds = np.exp(np.maximum((scored.scores - scored.scores.max(axis=(1, 2), keepdims=True)) / temperature, -60))
    return scored._replace(scores=odds / odds.sum(axis=(1, 2), keepdims=True))


@kernel
def summarize(chances: Scored, groups: np.ndarray, n_groups: int, n_callable: int) -> Summary:
    """Add up a posterior by the components' `groups`, of which only the first `n_callable` can be called.

    Two cells of one group count as one.
    """
    n_rows, n_slots, n_components = chances.scores.shape
    calls, confidence = np.zeros((n_rows, 2), np.int64), np.zeros(n_rows)
    alone, present, shares = np.zeros((n_rows, n_groups)), np.zeros((n_rows, n_groups)), np.zeros((n_rows, n_groups))
    pairs, touched = np.zeros((n_groups, n_groups)), np.empty((n_slots * n_components, 2), np.int64)
    for i in range(n_rows):
        for slot in range(n_slots):
            for k in range(n_components):
                a, b = groups[chances.anchors[i, slot - 1] if slot else k], groups[k]
                chance, split = chances.scores[i, slot, k], chances.splits[i, slot, k]
                shares[i, a] += chance * split
                shares[i, b] += chance * (1 - split)
                present[i, a] += chance
                if a == b:
                    alone[i, a] += chance
                else:
                    present[i, b] += chance
                a, b = min(a, b), max(a, b)
                pairs[a, b] += chance
                touched[slot * n_components + k, 0], touched[slot * n_components + k, 1] = a, b
        for h in range(len(touched)):
            a, b = touched[h, 0], touched[h, 1]
            if b < n_callable and pairs[a, b] > confidence[i]:
                confidence[i] = pairs[a, b]
                calls[i, 0], calls[i, 1] = a, b
            pairs[a, b] = 0
    return Summary(calls, confidence, alone, present, shares)
