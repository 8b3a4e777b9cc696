"""Judge any method's estimates against the reference as it is, before a platform correction can hide a misfit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scadroit._blocks.block import Block
from scadroit._model.diagnostic_sums import agreement_sums, split_information
from scadroit._model.missing import find_signs
from scadroit._model.problem import Problem
from scadroit._model.settings import Settings
from scadroit._reference.profiles import Profiles, measured_profiles, most_contrasting, sample_sizes

LOOKALIKE_ERROR = 0.1
"""Two types look alike if the split between them has a standard error above this. Real errors are about twice it."""

_MAX_GENES = 2000
_EXCESS_VARIANCE = 0.1  # of the unexplained share, before a row is seen


@dataclass(frozen=True)
class Judge:
    """Reads blocks of a model's genes, then a missing type's other markers, then the sum of the other foreign genes."""

    weighted_profiles: np.ndarray
    weights: np.ndarray
    gram: np.ndarray
    gains: np.ndarray
    """Two rows, for foreign genes and for markers: the unexplained RNA that one count too many stands for."""
    typical_gains: np.ndarray
    """Their means, over the counts in excess."""
    type_gains: np.ndarray
    """Types by those two: what a unit of each type's RNA would be mistaken for."""
    coverages: np.ndarray
    """What each type spends on usable genes, as a share of its RNA."""
    usable_share: float
    """The same for the mixtures."""

    def __call__(self, block: Block, rna: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Give each row's fit and unexplained share, from its amounts of RNA."""
        product, square, *gained = agreement_sums(block, rna, self.weighted_profiles, self.weights, self.gains).T
        with np.errstate(all="ignore"):  # rows without an estimate give NaN
            # A cosine in which y * (y - 1) stands for the squared mean, so that counting noise does not lower it.
            fit = np.minimum(product / np.sqrt(np.maximum(square, 0) * np.einsum("ik,ik->i", rna @ self.gram, rna)), 1)
            excess = gained / (depths * self.usable_share) - (rna @ self.type_gains).T / (rna @ self.coverages)
            # In a shallow row one stray count could stand for all of the RNA, so shrink by the counting noise.
            noise = np.maximum(excess, 0) * self.typical_gains[:, None] / (depths * self.usable_share)
            excess *= _EXCESS_VARIANCE / (_EXCESS_VARIANCE + noise)
        return np.column_stack([fit, excess.max(axis=0).clip(0, 1)])


def judged_profiles(problem: Problem, genes: np.ndarray) -> Profiles:
    """Give the measured profiles of a model's genes, or of those that differ most if it has very many."""
    return measured_profiles(problem.reference, most_contrasting(problem.reference, genes, _MAX_GENES))


def prepare_judge(
    problem: Problem, genes: np.ndarray, profiles: Profiles, usable: np.ndarray
) -> tuple[Judge, np.ndarray]:
    """Look for a missing type in the `usable` genes. Returns the judge, and its column for each gene or -1."""
    reference, totals = problem.reference, problem.gene_totals
    coverages = np.einsum("kg,g->k", reference.cpm, usable.astype(np.float32)) / 1e6 + 1e-12
    signs = find_signs(problem, profiles, usable, coverages)
    genes = np.append(genes, np.setdiff1d(np.flatnonzero(signs.marker_gains), genes))
    targets = np.where(signs.foreign, len(genes), -1)
    targets[genes] = np.arange(len(genes))
    others = targets == len(genes)
    shares = np.column_stack([np.take(reference.cpm, genes, axis=1), reference.cpm[:, others].sum(axis=1)]) / 1e6
    observed = np.append(totals[genes], totals[others].sum()) / problem.depths.sum()
    weights = 1 / (shares.mean(axis=0) + observed + 1e-12)
    gains = np.stack([np.append(signs.foreign[genes], 1) * signs.foreign_gain, np.append(signs.marker_gains[genes], 0)])
    judge = Judge(
        weighted_profiles=np.ascontiguousarray(shares * weights, np.float32),
        weights=weights.astype(np.float32),
        gram=(shares * weights) @ shares.T,
        gains=gains.astype(np.float32),
        typical_gains=gains**2 @ observed / (gains @ observed + 1e-30),
        type_gains=shares @ gains.T,
        coverages=coverages,
        usable_share=totals[usable].sum() / problem.depths.sum(),
    )
    return judge, targets


def split_errors(problem: Problem, profiles: Profiles) -> np.ndarray:
    """Give, above the diagonal, the standard error of one type's share in a typical row of two types in equal parts."""
    linear = np.full(len(profiles.genes), 1 / problem.depth, np.float32)
    noise = profiles.variances * profiles.shares / (profiles.shares + 0.5 / sample_sizes(problem.reference)[1])
    information = split_information(profiles.shares, noise, linear, np.float32(Settings.profile_cv**2))
    return np.triu(1 / np.sqrt(np.maximum(information, 4)), 1)  # an error above a half says no more
