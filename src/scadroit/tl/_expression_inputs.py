"""What the estimates and the tests of expression take from a stored fit."""

from dataclasses import replace

import numpy as np

from scadroit._model.expression import Prior
from scadroit._storage.models import FittedMixtures

_UNKNOWN_PLATFORM_VARIANCE = 0.3  # as between laboratories, for results that do not record it


def read_prior(fit: FittedMixtures, genes: np.ndarray) -> Prior:
    """Give the reference's profiles of these columns, with the platform effect averaged over the rows' libraries."""
    weights = np.bincount(fit.library_codes, minlength=len(fit.record["libraries"])) / len(fit.rows)
    variances = fit.record.get("platform_variance", np.full(len(weights), _UNKNOWN_PLATFORM_VARIANCE))
    factors = np.nan_to_num(fit.factors[genes], nan=1) @ weights
    return Prior(fit.profiles[:, genes], fit.record["n_molecules"], factors, max(float(variances @ weights), 1e-3))


def lost_genes(fit: FittedMixtures) -> bool:
    """Tell whether genes that the fit could use have been removed since."""
    return np.count_nonzero(fit.genes >= 0) < fit.result.record.get("matching", {}).get("n_usable", 0)


def with_whole_depths(fit: FittedMixtures) -> FittedMixtures:
    """Count the removed genes in each row's depth, as the types' shares are shares of all RNA."""
    obs, column = fit.result.target.adata.obs, f"{fit.result.key}_total"
    if not lost_genes(fit):
        return fit
    if column not in obs.columns:  # an earlier release's result: the reference tells what share is left
        return replace(fit, depths=fit.depths / np.clip(fit.rna @ fit.profiles.sum(axis=1), 1e-6, 1))
    return replace(fit, depths=np.fmax(np.asarray(obs[column])[fit.rows.index] * fit.scales, fit.depths))
