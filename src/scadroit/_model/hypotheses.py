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
_IMPOSSIBLE, _NEGLIGIBLE = -1e30, 1e-6


class Scoring(NamedTuple):
    """What the rows of a library share. Arrays are float32."""

    profiles: np.ndarray
    """Components by genes."""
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
    """The hypotheses that were tried for each row. In a slot, one anchor is tried with every component."""

    anchors: np.ndarray
    """Rows by slots, like the next."""
    splits: np.ndarray
    """The anchor's share, which is 0 in the slots of singlets."""
    scores: np.ndarray
    """Rows by slots by components."""
    totals: np.ndarray
    """Of each row's damped counts."""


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
    n_rows, (n_components, n_genes) = len(block.starts), scoring.profiles.shape
    n_levels, n_splits = len(scoring.spill_levels), len(scoring.splits)
    n_slots = n_levels + scoring.n_anchors * n_splits
    anchors, splits = np.empty((n_rows, n_slots), np.int64), np.empty((n_rows, n_slots))
    scores, best = np.empty((n_rows, n_slots, n_components), np.float32), np.empty(n_components)
    totals = np.zeros(n_rows, np.float32)
    room = ((n_genes // _LANES + 1) | 1) * _LANES  # an odd number of cache lines, or the rows would evict each other
    table = np.zeros((n_components + 3, room), np.float32)
    counts, spilled, base, profiles = table[0], table[1], table[2], table[3:]

    for i in range(n_rows):
        values, genes = block.data[block.starts[i] : block.ends[i]], block.indices[block.starts[i] : block.ends[i]]
        n, spill_total = (len(genes) + _LANES - 1) // _LANES * _LANES, 0.0
        for j in range(n):
            counts[j] = spilled[j] = 0
        for j in range(len(genes)):
            counts[j] = values[j]
            totals[i] += values[j]
        for k in range(n_components):
            best[k], amount = _IMPOSSIBLE / 2, spill[i, k]
            spill_total += amount
            for j in range(len(genes)):
                profiles[k, j] = scoring.profiles[k, genes[j]]
            for j in range(n if amount > 0 else 0):
                spilled[j] += amount * profiles[k, j]
        evidence, anchor = scoring.evidence / (1 + totals[i] / scoring.saturation), 0

        for slot in range(n_slots):
            paired, t = slot >= n_levels, (slot - n_levels) % n_splits
            if paired and t == 0:
                for k in range(n_components):
                    anchor = k if best[k] > best[anchor] else anchor
                best[anchor] = _IMPOSSIBLE  # so that none of its pairs is tried twice
            level = min(scoring.spill_levels[0 if paired else slot], scoring.max_spill / (spill_total + 1e-9))
            own, split = 1 - level * spill_total, scoring.splits[t] if paired else 0.0
            anchors[i, slot], splits[i, slot] = anchor, split
            of_spill, of_anchor, of_other = np.float32(level), np.float32(own * split), np.float32(own * (1 - split))
            for j in range(n):
                base[j] = of_spill * spilled[j] + of_anchor * profiles[anchor, j]
            for k in range(n_components):
                scores[i, slot, k] = _IMPOSSIBLE
                if best[k] > _IMPOSSIBLE:
                    prior = scoring.pair_priors[anchor, k, t] if paired else scoring.singlet_priors[k, slot]
                    scores[i, slot, k] = prior + evidence * _log_likelihood(counts, base, profiles, k, of_other, n)
                    best[k] = max(best[k], scores[i, slot, k])
    return Scored(anchors, splits, scores, totals)


def posterior(scored: Scored, doubt: float = 0, doubt_counts: float = 1) -> Scored:
    """Turn the scores into probabilities. With few counts, chance outweighs the errors that `doubt` stands for."""
    temperature = (1 + doubt * scored.totals / (scored.totals + doubt_counts))[:, None, None]
    odds = np.exp(np.maximum((scored.scores - scored.scores.max(axis=(1, 2), keepdims=True)) / temperature, -70))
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
        n_touched = 0
        for slot in range(n_slots):
            for k in range(n_components):
                chance, split = chances.scores[i, slot, k], chances.splits[i, slot]
                if chance < _NEGLIGIBLE and slot:  # the first slot ensures that every row has a call
                    continue
                a, b = groups[chances.anchors[i, slot] if split else k], groups[k]
                shares[i, a] += chance * split
                shares[i, b] += chance * (1 - split)
                present[i, a] += chance
                if a == b:
                    alone[i, a] += chance
                else:
                    present[i, b] += chance
                a, b = min(a, b), max(a, b)
                pairs[a, b] += chance
                touched[n_touched, 0], touched[n_touched, 1] = a, b
                n_touched += 1
        for h in range(n_touched):
            a, b = touched[h, 0], touched[h, 1]
            if b < n_callable and pairs[a, b] > confidence[i]:
                confidence[i], calls[i, 0], calls[i, 1] = pairs[a, b], a, b
            pairs[a, b] = 0
    return Summary(calls, confidence, alone, present, shares)
