"""The types' expression profiles, freed of the noise that comes from sampling few cells."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from scadroit._core.reference import Reference
from scadroit._core.selection import top
from scadroit._core.threads import thread_map
from scadroit._kernels.pair_ranks import UNRANKED, best_pair_ranks

PROFILE_CV = 0.3  # how far a gene in a mixture is expected to stray from the profiles, before its residuals are seen
_MIN_COUNTS = 8
_MIN_CANDIDATES, _MAX_CANDIDATES = 400, 5000
_N_WELL_MEASURED = 1500
_SCALES = np.geomspace(0.03, 3e4, 10, dtype=np.float32)  # of a gene's variance across types, over that of its noise
_INDEPENDENT = 0.1  # share of the prior covariance in which types vary on their own
_TWIN_MIN_CELLS = 30
_TWIN_MAX_GAP = 25  # squared standard errors, in any one gene


@dataclass(frozen=True)
class Profiles:
    """Arrays are float32, types by genes."""

    genes: np.ndarray
    shares: np.ndarray
    """Each gene's share of a type's RNA."""
    variances: np.ndarray
    """Uncertainty of `shares`."""
    dispersions: np.ndarray
    """Each gene's squared coefficient of variation between cells of a type, beyond counting noise."""

    def take(self, columns: np.ndarray) -> Profiles:
        """Keep the genes at these positions."""
        arrays = (np.take(values, columns, axis=-1) for values in vars(self).values())
        return Profiles(*arrays)


def candidate_genes(reference: Reference, genes: np.ndarray) -> np.ndarray:
    """Keep the genes that some type has enough counts of, and of those the ones that differ most between types."""
    counts = (reference.mean * reference.n_cells[:, None].astype(np.float32)).max(axis=0)[genes]
    counted = genes[(counts >= _MIN_COUNTS) | top(counts, _MIN_CANDIDATES)]
    return most_contrasting(reference, counted, _MAX_CANDIDATES)


def most_contrasting(reference: Reference, genes: np.ndarray, n: int) -> np.ndarray:
    """Keep the `n` genes whose variance across types is largest for their mean, or all if there are no more."""
    if len(genes) <= n:
        return genes
    cpm = np.take(reference.cpm, genes, axis=1)
    return genes[top(cpm.var(axis=0) / (cpm.mean(axis=0) + 1e-9), n)]


def measured_profiles(reference: Reference, genes: np.ndarray) -> Profiles:
    """Give the mean of the cells' shares, in which a doublet counts no more than any other cell."""
    n_cells, library = sample_sizes(reference)
    mean, variance = (np.take(values, genes, axis=1) for values in (reference.mean, reference.residual_variance))
    if reference.unit == "normalized":
        to_counts = library / n_cells / reference.cell_sizes[:, None].astype(np.float32)
        mean, variance = mean * to_counts, variance * to_counts**2
    weights = 1 / (1 + mean) ** 2
    excess = (weights * (n_cells * variance - (n_cells - 1) * mean)).sum(axis=0)
    information = (weights * (n_cells - 1) * mean**2).sum(axis=0)
    typical = max(excess.sum(dtype=np.float64) / max(information.sum(dtype=np.float64), 1e-9), 0.01)
    dispersions = np.maximum((excess + np.float32(5 * typical)) / (information + 5), 0.01)
    shares = np.take(reference.cpm, genes, axis=1) / np.float32(1e6)
    return Profiles(genes, shares, (shares + 0.5 / library) * (1 + dispersions * mean) / library, dispersions)


def sample_sizes(reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """Give each type's number of cells and of molecules, as columns."""
    molecules = reference.donor_rna.sum(axis=1)
    if reference.unit == "normalized":  # the scale is arbitrary, but a detected gene stands for about three molecules
        molecules = 3 * reference.detected.sum(axis=1, dtype=np.float64)
    return reference.n_cells[:, None].astype(np.float32), molecules[:, None].astype(np.float32)


def without_zeros(reference: Reference, measured: Profiles) -> Profiles:
    """Add a quarter of a molecule to each gene, as no likelihood can bear a count where the mean is zero."""
    return replace(measured, shares=measured.shares + 0.25 / sample_sizes(reference)[1])


def denoise(reference: Reference, measured: Profiles) -> Profiles:
    """Shrink each gene's square-root profile across types, by empirical Bayes.

    The prior is normal, with one type-by-type covariance and a mixture of scales, both learned from the genes.
    Types that are alike thus share their cells, except in the genes where they clearly differ.
    """
    n_cells, library = sample_sizes(reference)
    roots, type_noise = np.sqrt(measured.shares), 0.5 / np.sqrt(library)
    overdispersion = measured.dispersions * measured.shares * (library / n_cells)
    # The root of a count near 1 varies more than that of a large one.
    low_counts = 1 / (1 + np.median(library) * roots.mean(axis=0) ** 2 / 3)
    noise = type_noise * np.sqrt(1 + 0.6 * low_counts + 0.4 * overdispersion.mean(axis=0))
    centre = np.average(roots, axis=0, weights=1 / (type_noise**2 + np.median(type_noise**2))[:, 0])
    deviations = (roots - centre) / noise

    independent = np.diag(library[:, 0] / library.mean())
    covariance, mixture = independent, np.ones((len(_SCALES), 1), np.float32)
    well_measured = deviations[:, top(centre, min(_N_WELL_MEASURED, len(centre) // 2 + 1))]
    for _ in range(4):
        values, vectors, rotated, precisions, posterior = _scale_posterior(covariance, mixture, well_measured)
        mixture = posterior.mean(axis=1, keepdims=True) + 1e-4
        # A fixed-point step on the likelihood's gradient in the covariance.
        scores = rotated * ((np.sqrt(_SCALES)[:, None] * precisions).T @ posterior)
        scores *= np.sqrt(values / ((_SCALES[:, None] * precisions).T @ posterior.sum(axis=1)))[:, None]
        learned = vectors @ (scores @ scores.T) @ vectors.T
        covariance = (1 - _INDEPENDENT) * len(learned) * learned / (
            np.trace(learned) + 1e-20
        ) + _INDEPENDENT * independent

    _, vectors, rotated, precisions, posterior = _scale_posterior(covariance, mixture, deviations)
    posterior *= (posterior.mean(axis=1, keepdims=True) + 1e-4) / mixture  # the mixture of all genes, not the best
    kept = (1 - precisions).T @ (posterior / posterior.sum(axis=0))
    roots = np.maximum(centre + noise * (vectors @ (rotated * kept)), 0)
    root_variances = vectors**2 @ kept * type_noise**2
    shares = roots**2 + root_variances + np.float32(1e-11)
    variances = (4 * shares + 2 * root_variances) * root_variances * (1 + overdispersion)
    return Profiles(measured.genes, shares, variances, measured.dispersions)


def _scale_posterior(covariance: np.ndarray, mixture: np.ndarray, deviations: np.ndarray) -> tuple[np.ndarray, ...]:
    """Weigh each of `_SCALES` for each gene, in the covariance's eigenbasis."""
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, 1e-6)
    rotated, precisions = vectors.T @ deviations, 1 / (_SCALES[:, None] * values + 1)
    log_density = (np.log(precisions).sum(axis=1, keepdims=True) - precisions @ rotated**2) / 2
    posterior = mixture * np.exp(np.maximum(log_density - log_density.max(axis=0), -40))
    return values, vectors, rotated, precisions, posterior / posterior.sum(axis=0)


def twin_groups(reference: Reference, measured: Profiles) -> np.ndarray:
    """Give each type a number, which is the same for well-sampled types that differ by sampling noise alone."""
    shares, variances = measured.shares, measured.variances
    highest = np.flatnonzero(top(shares.mean(axis=0), 100))  # these rule out nearly every pair
    gaps = (shares[:, None, highest] - shares[:, highest]) ** 2 / (variances[:, None, highest] + variances[:, highest])
    groups, library = np.arange(len(shares)), sample_sizes(reference)[1]
    for first, second in np.argwhere(np.triu(gaps.max(axis=2) < _TWIN_MAX_GAP, 1)):
        pair = [first, second]
        gaps = (shares[first] - shares[second]) ** 2 / variances[pair].sum(axis=0)
        counted = gaps[shares[pair].mean(axis=0) * library[pair].min() > 10]
        testable = len(counted) >= 50 and reference.n_cells[pair].min() >= _TWIN_MIN_CELLS
        noise_only = testable and counted.sum() < len(counted) + 4 * np.sqrt(2 * len(counted))
        if gaps.max() < (_TWIN_MAX_GAP if noise_only else 1e-6):
            groups[groups == groups[second]] = groups[first]
    return np.unique(groups, return_inverse=True)[1]


def pair_ranks(shares: np.ndarray, variances: np.ndarray, n_genes: int, n_threads: int) -> np.ndarray:
    """Give each gene's best rank over all ordered pairs of types; about `n_genes` are ranked, the rest `UNRANKED`."""
    n_types = len(shares)
    if n_types == 1:
        return np.zeros(shares.shape[1], np.int32)
    depth = min(2 * n_genes // n_types + 2, shares.shape[1] + 1)

    def rank(types: np.ndarray) -> np.ndarray:
        return np.min([best_pair_ranks(shares, variances, k, depth) for k in types], axis=0)

    parts = np.array_split(np.arange(n_types), 1 + n_types // 8)
    ranks = np.min(list(thread_map(rank, parts, n_threads, "Ranking genes")), axis=0)
    return np.where(ranks <= np.sort(ranks)[:n_genes][-1], ranks, UNRANKED)
