"""Pool the cells of several types, from their statistics alone."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from scadroit._reference.negative_binomial import moment_dispersions
from scadroit._reference.reference import Reference


def merge_types(reference: Reference, into: np.ndarray) -> Reference:
    """Pool type `k` into type `into[k]`. Names and colours are those of each pool's largest type.

    The statistics are those of the pooled cells, except that the dispersions of a pool come from moments.
    """
    members = into == np.arange(into.max() + 1)[:, None]
    shares, alone = members * reference.n_cells / (members @ reference.n_cells)[:, None], members.sum(axis=1) == 1
    largest = reference.take_types(shares.argmax(axis=1))

    def pooled_variance(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        return shares @ (variances + (means - (shares @ means)[into]) ** 2)

    mean, sizes = shares @ reference.mean, reference.cell_sizes[:, None]
    variance = pooled_variance(reference.mean, reference.variance)
    # The residual is x - slope * total, where the slope is a gene's share. Its change in each type gives the new one.
    slopes, new_slopes = reference.mean / sizes, (mean / (shares @ sizes))[into]
    spread = reference.size_variance[:, None]
    explained = reference.variance - reference.residual_variance + slopes**2 * spread
    covariance = np.divide(explained, 2 * slopes, out=np.zeros(slopes.shape), where=slopes > 0)
    residuals = reference.variance - new_slopes * (2 * covariance - new_slopes * spread)
    arrays = {
        "mean": mean,
        "variance": variance,
        "residual_variance": np.maximum(shares @ (residuals + (reference.mean - new_slopes * sizes) ** 2), 0),
        "dispersion": np.where(alone[:, None], largest.dispersion, moment_dispersions(mean, variance)),
        "cpm": shares @ reference.cpm,
        "detected": members @ reference.detected,
        "log_mean": shares @ reference.log_mean,
        "log_variance": pooled_variance(reference.log_mean, reference.log_variance),
    }
    pooling = sparse.kron(members.astype(np.float32), sparse.eye_array(len(reference.donors), dtype=np.float32), "csr")
    return replace(
        largest,
        **{name: values.astype(np.float32) for name, values in arrays.items()},
        donor_sums=sparse.csr_array(pooling @ reference.donor_sums),
        donor_cells=members @ reference.donor_cells,
        donor_rna=members @ reference.donor_rna,
        size_variance=pooled_variance(reference.cell_sizes, reference.size_variance),
        molecules=members @ reference.molecules,
        cautions=np.where(alone, largest.cautions, ""),
        levels={
            name: labels for name, labels in largest.levels.items() if (labels[into] == reference.levels[name]).all()
        },
    )
