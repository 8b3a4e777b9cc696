"""Free the types' profiles of the noise that comes from sampling few cells."""

import numpy as np

from scadroit._model.settings import Settings
from scadroit._reference.profiles import Profiles, sample_sizes
from scadroit._reference.reference import Reference
from scadroit._reference.selection import top

_SCALES = np.geomspace(0.03, 3e4, 10, dtype=np.float32)  # of a gene's variance across types, over that of its noise


def denoise(reference: Reference, measured: Profiles, settings: Settings) -> Profiles:
    """Shrink each gene's square-root profile across types, by empirical Bayes.

    In units of its noise, a gene's deviations `d` from its centre are normal with covariance `s * C + I`, and their
    posterior mean is `s * C @ inv(s * C + I) @ d`. `C` and the mixture of scales `s` are learned from the genes.
    Types that are alike thus share their cells, except in the genes where they clearly differ.
    """
    n_cells, library = sample_sizes(reference)
    roots, type_noise = np.sqrt(measured.shares), 0.5 / np.sqrt(library)
    overdispersion = measured.dispersions * measured.shares * (library / n_cells)
    # The root of a count near 1 varies more than that of a large one.
    low_counts = 1 / (1 + np.median(library) * roots.mean(axis=0) ** 2 / 3)
    noise = type_noise * np.sqrt(
        1 + settings.low_count_noise * low_counts + settings.overdispersion_weight * overdispersion.mean(axis=0)
    )
    centre = np.average(roots, axis=0, weights=1 / (type_noise**2 + np.median(type_noise**2))[:, 0])
    deviations = (roots - centre) / noise

    independent = np.diag(library[:, 0] / library.mean())
    covariance, mixture = independent, np.ones((len(_SCALES), 1), np.float32)
    well_measured = deviations[:, top(centre, min(settings.n_well_measured, len(centre) // 2 + 1))]
    for _ in range(4):
        values, vectors, rotated, precisions, posterior = _scale_posterior(covariance, mixture, well_measured)
        mixture = posterior.mean(axis=1, keepdims=True) + 1e-4
        # A fixed-point step on the likelihood's gradient in the covariance.
        scores = rotated * ((np.sqrt(_SCALES)[:, None] * precisions).T @ posterior)
        scores *= np.sqrt(values / ((_SCALES[:, None] * precisions).T @ posterior.sum(axis=1)))[:, None]
        learned = vectors @ (scores @ scores.T) @ vectors.T
        learned *= len(learned) / (np.trace(learned) + 1e-20)
        covariance = learned + settings.independent_share * (independent - learned)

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


def twin_groups(reference: Reference, measured: Profiles, settings: Settings) -> np.ndarray:
    """Give each type a number, which is the same for well-sampled types that differ by sampling noise alone."""
    shares, variances = measured.shares, measured.variances
    highest = np.flatnonzero(top(shares.mean(axis=0), 100))  # these rule out nearly every pair
    gaps = (shares[:, None, highest] - shares[:, highest]) ** 2 / (variances[:, None, highest] + variances[:, highest])
    groups, library = np.arange(len(shares)), sample_sizes(reference)[1]
    for first, second in np.argwhere(np.triu(gaps.max(axis=2) < settings.twin_max_gap, 1)):
        pair = [first, second]
        gaps = (shares[first] - shares[second]) ** 2 / variances[pair].sum(axis=0)
        counted = gaps[shares[pair].mean(axis=0) * library[pair].min() > 10]
        testable = len(counted) >= 50 and reference.n_cells[pair].min() >= settings.twin_min_cells
        noise_only = testable and counted.sum() < len(counted) + 4 * np.sqrt(2 * len(counted))
        if gaps.max() < (settings.twin_max_gap if noise_only else 1e-6):
            groups[groups == groups[second]] = groups[first]
    return np.unique(groups, return_inverse=True)[1]
