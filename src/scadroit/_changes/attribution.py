"""Weigh which types a gene's change lies in: any one, any two, or all."""

import numpy as np
from scipy import special

_ONE, _TWO, _ALL = 0.7, 0.1, 0.2  # the prior chance of each kind of explanation
# Of a change, in units of the type's reach. A narrower prior would favour the most abundant type, whatever the data.
_PRIOR_VARIANCE = 4.0


def attribute(scores: np.ndarray, information: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the chance that each type has no part in the change, and the mean and variance of its change if it has.

    The log-likelihood of the changes `d` is `scores @ d - d @ information @ d / 2`, for each gene. Each result is genes
    by types.
    """
    n_types = scores.shape[1]
    precision = information + np.eye(n_types) / _PRIOR_VARIANCE
    diagonal = np.diagonal(precision, axis1=1, axis2=2)

    # Entry [k, l] is for a change in types k and l, which on the diagonal is one in k alone.
    alone = np.eye(n_types, dtype=bool)
    slopes = np.where(alone, 0, precision / diagonal[:, None])
    variances = 1 / (diagonal[:, :, None] - slopes * precision)
    means = variances * (scores[:, :, None] - slopes * scores[:, None])
    partners = _log_evidence(scores / diagonal, 1 / diagonal)[:, None]
    pairs = np.log(_TWO / special.comb(max(n_types, 2), 2)) + partners
    evidence = _log_evidence(means, variances) + np.where(alone, np.log(_ONE / n_types), pairs)

    covariance = np.linalg.inv(precision)
    joint_means, joint_variances = (covariance @ scores[..., None])[..., 0], np.diagonal(covariance, axis1=1, axis2=2)
    joint = (np.sum(scores * joint_means, axis=1) - np.linalg.slogdet(precision * _PRIOR_VARIANCE)[1]) / 2
    joint = np.broadcast_to(joint[:, None] + np.log(_ALL / 2), scores.shape)
    all_but_one = joint - _log_evidence(joint_means, joint_variances)

    top = np.maximum(evidence.max(axis=(1, 2)), np.maximum(joint, all_but_one).max(axis=1))[:, None]
    weights = np.exp(evidence - top[..., None])
    few = (weights.sum(axis=(1, 2)) + np.trace(weights, axis1=1, axis2=2))[:, None] / 2
    without = np.maximum(few - weights.sum(axis=2), 0) + np.exp(all_but_one - top)
    chances = without / (without + weights.sum(axis=2) + np.exp(joint - top) + 1e-300)

    weights = special.softmax(np.dstack([evidence, joint]), axis=2)
    means, variances = np.dstack([means, joint_means]), np.dstack([variances, joint_variances])
    mean = np.sum(weights * means, axis=2)
    return chances, mean, np.sum(weights * (variances + (means - mean[..., None]) ** 2), axis=2)


def _log_evidence(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Give the log Bayes factor for freeing one change, from its posterior."""
    return (mean**2 / variance + np.log(variance / _PRIOR_VARIANCE)) / 2
