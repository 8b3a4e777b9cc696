"""Learn what single cells look like in a library, and call each row's one or two types.

The count model's profiles are the start. A few rounds then alternate between the posterior of `hypotheses.py` and,
with `x[i, c]` the expected share of component `c` in row `i`:

    profile[c, g]  proportional to  start[c, g] * (observed + weight) / (expected + weight)
    observed       sum over i of x[i, c]**2 * y[i, g], and `expected` the same if the rows followed `start`
    frequency[c]   proportional to the number of rows that hold `c`

The square lets singlets speak for a type. What they hold of other types on average becomes part of its profile.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from scadroit._blocks.block import Block, as_csr, pack, take_rows
from scadroit._blocks.threads import thread_map
from scadroit._model.call_settings import CallSettings
from scadroit._model.count_model import CountModel
from scadroit._model.hypotheses import Scored, Scoring, posterior, score_rows, summarize

_VALUES_PER_THREAD = 50_000  # fewer take less time than starting a thread


@dataclass(frozen=True)
class Caller:
    """The model of one library's cells."""

    settings: CallSettings
    gene_weights: np.ndarray
    profiles: np.ndarray
    """Components by genes, of damped counts."""
    frequencies: np.ndarray
    log_sizes: np.ndarray
    doublet_rate: float
    from_sources: np.ndarray
    """The components behind each column of the spill-over: the types, and then unknown ones."""
    spills: bool

    @cached_property
    def scoring(self) -> Scoring:
        """The same, as the kernel takes it."""
        settings, frequencies, splits = self.settings, self.frequencies, np.array(self.settings.splits)
        ambient = settings.ambient_share
        profiles = (1 - ambient) * self.profiles + ambient * frequencies @ self.profiles
        heavy = settings.heavy_spill_rate
        levels, chances = ([1, settings.heavy_spill], [1 - heavy, heavy]) if self.spills else ([1], [1])
        singlets = (1 - self.doublet_rate) * np.outer(frequencies, chances)
        pairs = self.doublet_rate * 2 * np.outer(frequencies, frequencies) / (1 - frequencies @ frequencies + 1e-9)
        gaps = np.log(splits / (1 - splits)) - np.subtract.outer(self.log_sizes, self.log_sizes)[..., None]
        by_split = np.exp(-((gaps / settings.size_spread) ** 2) / 2)
        pairs = pairs[..., None] * by_split / by_split.sum(axis=2, keepdims=True)
        single = partial(np.ascontiguousarray, dtype=np.float32)
        return Scoring(
            single(profiles),
            single(np.log(singlets)),
            single(levels),
            single(np.log(pairs)),
            single(splits),
            float(settings.evidence),
            float(settings.saturation),
            float(settings.max_spill_share),
            min(settings.n_anchors, len(frequencies) - 1),
        )

    def damp(self, block: Block) -> Block:
        """Weigh down large counts, and the genes that vary most."""
        damped = pack(block)
        # Unlike NumPy's power, its log and exp are vectorised on every processor.
        values = np.exp(np.float32(self.settings.count_power) * np.log(damped.data))
        return damped._replace(data=values * self.gene_weights.take(damped.indices))

    def score(self, damped: Block, spill: np.ndarray) -> Scored:
        """Score the hypotheses of each row."""
        return score_rows(damped, self.scoring, spill.astype(np.float32) @ self.from_sources)


def sample_of(depths: np.ndarray, fingerprints: np.ndarray, settings: CallSettings) -> np.ndarray:
    """Choose the rows to learn from, by a hash of their content rather than by position."""
    if len(depths) <= settings.sample_rows:
        return np.arange(len(depths))
    keys = pd.util.hash_array(np.round(depths).astype(np.int64) * 1_000_003 + np.round(1e3 * fingerprints))
    return np.flatnonzero(keys <= np.partition(keys, settings.sample_rows)[settings.sample_rows])


def learn_caller(
    model: CountModel, sample: Block, depth: float, spill: np.ndarray, settings: CallSettings, n_threads: int
) -> tuple[Caller, np.ndarray]:
    """Give the caller, and for each two components how often a singlet might be of either."""
    caller = _first_caller(model, depth, bool(spill.any()), settings)
    start, damped = caller.profiles, caller.damp(sample)
    counts = as_csr(damped)
    log_sizes = np.log(counts.sum(axis=1) + 1)
    log_sizes -= log_sizes.mean()
    weight = settings.profile_weight / (model.platform_variance + settings.donor_variance)
    for _ in range(settings.rounds):
        scored = _score_in_parts(caller, damped, spill, n_threads)
        found = summarize(posterior(scored), np.arange(len(start)), len(start), 0)
        observed = (counts.T @ (found.shares**2).astype(np.float32)).T
        profiles = start * (observed + weight) / (observed.sum(axis=1, keepdims=True) * start + weight)
        present, alone = found.present.sum(axis=0) + 1, found.alone.sum(axis=0)
        n_doublets = len(spill) - alone.sum() + settings.doublet_rate * settings.doublet_weight
        caller = replace(
            caller,
            profiles=profiles / profiles.sum(axis=1, keepdims=True),
            frequencies=present / present.sum(),
            log_sizes=log_sizes @ found.alone / (alone + settings.size_weight),
            doublet_rate=n_doublets / (len(spill) + settings.doublet_weight),
        )
    singlets = summarize(
        posterior(scored, settings.doubt, settings.doubt_counts), np.arange(len(start)), len(start), 0
    ).alone
    return caller, singlets.T @ singlets


def _first_caller(model: CountModel, depth: float, spills: bool, settings: CallSettings) -> Caller:
    means = model.rows.profiles.astype(np.float64) * depth + 1e-9
    ratios = model.rows.linear + model.rows.quadratic * (model.cohort @ means)
    weights = (np.maximum(ratios, 1) ** -settings.variance_power).astype(np.float32)
    profiles = weights * means * (1 + means) ** (settings.count_power - 1)  # near the mean of a damped Poisson count
    profiles /= profiles.sum(axis=1, keepdims=True)
    frequencies = (model.cohort / model.cohort.sum() + 1 / len(means)) / 2
    sources = np.column_stack([model.to_types, ~model.known]).T * (model.cohort + 1e-6)
    sources = (sources / (sources.sum(axis=1, keepdims=True) + 1e-30)).astype(np.float32)
    return Caller(
        settings, weights, profiles, frequencies, np.zeros(len(means)), settings.doublet_rate, sources, spills
    )


def _score_in_parts(caller: Caller, damped: Block, spill: np.ndarray, n_threads: int) -> Scored:
    parts = np.array_split(np.arange(len(spill)), min(n_threads, len(damped.data) // _VALUES_PER_THREAD + 1))
    scored = thread_map(lambda rows: caller.score(take_rows(damped, rows), spill[rows]), parts, n_threads, "Learning")
    return Scored(*map(np.concatenate, zip(*scored, strict=True)))
