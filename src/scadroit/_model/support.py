"""How far each type's own markers bear out its share, before any platform correction can hide a misfit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scadroit._model.markers import best_markers, class_weights, likeness, other_types
from scadroit._model.platform import measured_genes
from scadroit._model.settings import Settings, at
from scadroit._reference.profiles import Profiles
from scadroit._reference.selection import top


@dataclass(frozen=True)
class Support:
    """Arrays of types by their markers. Levels are counts, summed over rows."""

    shares: np.ndarray
    """Each type's share of the RNA."""
    correlation: float
    """Between the logs of observed and expected, or NaN if the genes are too few or too alike to tell."""
    genes: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    """From the reference's profiles in the estimated amounts, scaled so that the typical gene is as observed."""
    specific: np.ndarray
    """Whether the gene is high enough in the type to count as its marker."""

    @property
    def ratios(self) -> np.ndarray:
        """Each type's median of observed over expected, or NaN if it has no markers."""
        logs = np.ma.array(np.log((self.observed + 1) / (self.expected + 1)), mask=~self.specific)
        return np.exp(np.ma.median(logs, axis=1).filled(np.nan))

    @property
    def overall(self) -> float:
        """The geometric mean of `ratios`, weighted by the types' shares."""
        return float(np.exp(self.shares @ np.nan_to_num(np.log(self.ratios))))

    def is_unrelated(self, platform_variance: float, settings: Settings) -> bool:
        """Tell if the genes' levels have next to nothing to do with the reference's."""
        return self.correlation < at(settings.needed_correlation, platform_variance)

    def is_contradicted(self, platform_variance: float, settings: Settings) -> bool:
        """Tell if the mixtures cannot be made of these types, even with `overall` one standard error higher."""
        error = 1.25 * np.sqrt(platform_variance * np.sum(self.shares**2 / np.maximum(self.specific.sum(axis=1), 1)))
        needed = max(at(settings.needed_support, platform_variance), settings.min_needed_support)
        return self.overall * np.exp(error) < needed or self.is_unrelated(platform_variance, settings)


def marker_support(
    totals: np.ndarray, rna: np.ndarray, shares: np.ndarray, molecules: np.ndarray, settings: Settings
) -> Support:
    """Compare the genes' `totals` with `rna @ shares`. `molecules` is the number behind each type's profile."""
    shares = shares * measured_genes(totals, shares, settings)
    fitted = rna.astype(np.float32) @ shares
    typical = top(fitted * (totals > 0), settings.n_genes)
    scale = np.median(totals[typical] / fitted[typical]) if typical.any() else totals.sum()
    peak = shares.max(axis=0)
    genes = np.flatnonzero(top(peak**2 / (shares.mean(axis=0) + settings.marker_floor), settings.candidates[1]))
    errors = (1 / molecules[:, None]).astype(np.float32)
    shares = np.take(shares, genes, axis=1) + np.float32(1e-12)
    profiles = Profiles(genes, shares, 2 * shares * errors, genes)
    others = other_types(shares, class_weights(likeness(shares)))
    markers = best_markers(profiles, others, settings.n_support_markers, settings)
    own, rest = (np.take_along_axis(values, markers, axis=1) for values in (shares, others))
    markers, levels = genes[markers], np.log1p([totals[genes], scale * fitted[genes]])
    correlation = np.corrcoef(levels)[0, 1] if len(genes) >= 100 and levels.std(axis=1).min() > 1 else np.nan
    return Support(
        rna / rna.sum(),
        correlation,
        markers,
        totals[markers],
        scale * fitted[markers],
        own > settings.support_fold * (rest + errors),
    )
