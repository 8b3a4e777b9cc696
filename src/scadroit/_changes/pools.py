"""Add up rows that are alike. The model is linear in the types' shares, so it holds for such sums too."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from scadroit._blocks.block import Block
from scadroit._blocks.jit import kernel
from scadroit._blocks.rows import Rows
from scadroit._model.expression import Prior, Sums, estimate_profiles, row_weights

_N_POOLS = 400  # aimed at; fewer would blur the differences in composition that tell the types apart
_N_BINS = 8  # shared among the numeric covariates
_UNKNOWN_MOLECULES = 100  # that the guess at the unexplained RNA's profile is worth
_LARGE_SHARE, _MIN_MARKERS, _MARKER_PART = 0.1, 10, 0.75


@dataclass(frozen=True)
class Pools:
    """Weighted means of rows, in the order of their replicates."""

    values: np.ndarray
    """Each gene's share of the counts, genes by pools."""
    rna: np.ndarray
    design: np.ndarray
    depths: np.ndarray
    """The depth of one row with the same counting noise."""
    sizes: np.ndarray
    """The effective number of rows."""
    replicates: np.ndarray
    places: np.ndarray
    """Pools by the axes of each slide, where replicates are parts of slides."""

    @property
    def sums(self) -> Sums:
        """What the types' profiles are estimated from."""
        weights = row_weights(self.depths / self.sizes) * self.sizes
        weights /= weights.mean()
        weighted = self.rna * weights[:, None]
        depth = 1 / np.mean(weights / self.depths)
        # What the covariates explain is no noise, and must not hold a gene that changes to the reference.
        roots = np.sqrt(weights)[:, None]
        rna, design = self.rna * roots, self.design * roots
        directions = np.linalg.qr(design - rna @ np.linalg.lstsq(rna, design, rcond=1e-3)[0])[0]
        squares = self.values**2 @ weights - np.sum((self.values @ (directions * roots)) ** 2, axis=1)
        return Sums(weighted.T @ self.rna, self.values @ weighted, squares, len(weights), depth)


def pool_rows(
    rows: Rows,
    scales: np.ndarray,
    depths: np.ndarray,
    rna: np.ndarray,
    design: np.ndarray,
    replicates: np.ndarray | None,
    places: np.ndarray | None,
) -> Pools:
    """Pool rows of one replicate with like covariates and composition. Without `replicates`, each pool is one."""
    codes = _assign(rna, design, np.zeros(len(rna), np.intp) if replicates is None else replicates)
    n_pools, weights = codes.max() + 1, row_weights(depths)
    weights /= np.bincount(codes, weights)[codes]
    means = sparse.csr_array((weights, (codes, np.arange(len(codes)))))
    values = rows.sum(_pool_sums, weights * scales / depths, codes, np.full(len(codes), n_pools), description="Pooling")
    return Pools(
        np.ascontiguousarray(values.T, np.float64),
        means @ rna,
        means @ design,
        1 / (means @ (weights / depths)),
        1 / (means @ weights),
        np.arange(n_pools) if replicates is None else replicates[np.unique(codes, return_index=True)[1]],
        np.empty((n_pools, 0)) if places is None else means @ places,
    )


def learn_profiles(pools: Pools, prior: Prior, n_threads: int) -> tuple[Pools, np.ndarray]:
    """Give genes by types. The last share is unexplained, and counts as a type if it is large or has many markers.

    Otherwise it may be nothing but a few genes that have changed, which would then explain themselves away.
    """
    guessed = np.vstack([prior.profiles, prior.profiles.mean(axis=0)])
    prior = replace(prior, profiles=guessed, n_molecules=np.append(prior.n_molecules, _UNKNOWN_MOLECULES))

    def learn(pools: Pools) -> np.ndarray:
        found = estimate_profiles([pools.sums], prior, n_threads)
        # Only the differences between types are borrowed from the reference, and never a gene's level.
        observed, fitted = pools.values @ pools.sizes, found[0] @ (pools.sizes @ pools.rna)
        return found[0] * (observed / fitted)[:, None]

    profiles, cohort = learn(pools), pools.rna.mean(axis=0)
    n_markers = np.sum(profiles[:, -1] * cohort[-1] > _MARKER_PART * (profiles @ cohort))
    if 0 < cohort[-1] < _LARGE_SHARE and n_markers < _MIN_MARKERS:
        known = pools.rna * (np.arange(len(cohort)) < len(cohort) - 1)
        pools = replace(pools, rna=known / known.sum(axis=1, keepdims=True))
        profiles = learn(pools)
    return pools, profiles


def _assign(rna: np.ndarray, design: np.ndarray, replicates: np.ndarray) -> np.ndarray:
    """Give each row's pool: a run of rows with the same leading type, in the order of its share."""
    covariates = pd.DataFrame(design)
    numeric = covariates.columns[covariates.nunique() > 2]
    covariates[numeric] = np.ceil(covariates[numeric].rank(pct=True) * max(_N_BINS // max(len(numeric), 1), 2))
    strata = covariates.groupby([replicates, *covariates.to_numpy().T, rna.argmax(axis=1)]).ngroup()
    places = pd.Series(rna.max(axis=1)).groupby(strata).rank(method="first") - 1
    sizes = np.bincount(strata)[strata]
    n_runs = np.ceil(sizes * min(_N_POOLS / len(rna), 1))
    return strata.groupby([strata, places * n_runs // sizes]).ngroup().to_numpy()


@kernel
def _pool_sums(block: Block, scales: np.ndarray, codes: np.ndarray, n_pools: np.ndarray) -> np.ndarray:
    sums = np.zeros((n_pools[0], block.n_columns), np.float32)
    for i in range(len(codes)):
        for p in range(block.starts[i], block.ends[i]):
            sums[codes[i], block.indices[p]] += block.data[p] * scales[i]
    return sums
