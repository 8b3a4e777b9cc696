"""Rank genes by how well they tell each pair of types apart."""

import numpy as np

from scadroit._blocks.jit import kernel
from scadroit._blocks.threads import thread_map

UNRANKED = np.iinfo(np.int32).max
_STRIDE = 32


@kernel
def best_pair_ranks(means: np.ndarray, variances: np.ndarray, first: int, depth: int) -> np.ndarray:
    """Give each gene's best rank, from 0, among the genes that are higher in type `first` than in another type.

    Genes are ordered by squared difference over its variance, and ties share a rank. Ranks end at `depth`.
    """
    n_types, n_genes = means.shape
    ranks = np.empty(n_genes, np.int32)
    ranks[:] = UNRANKED
    scores, leaders, leader_scores = (
        np.empty(n_genes, np.float32),
        np.empty(depth, np.uint32),
        np.empty(depth, np.float32),
    )
    for second in range(n_types):
        for gene in range(n_genes):
            gap = means[first, gene] - means[second, gene]
            scores[gene] = gap * abs(gap) / (variances[first, gene] + variances[second, gene])
        n, cutoff = 0, np.float32(0)
        for start in range(0, n_genes, _STRIDE):
            stretch, contenders = scores[start : start + _STRIDE], 0
            for p in range(len(stretch)):
                contenders += stretch[p] > cutoff
            for p in range(len(stretch) if contenders else 0):
                if stretch[p] > cutoff:
                    n = min(n + 1, depth)
                    place = n - 1
                    while place > 0 and leader_scores[place - 1] < stretch[p]:
                        leaders[place], leader_scores[place] = leaders[place - 1], leader_scores[place - 1]
                        place -= 1
                    leaders[place], leader_scores[place] = start + p, stretch[p]
                    cutoff = leader_scores[n - 1] if n == depth else cutoff
        rank = 0
        for place in range(n):
            if leader_scores[place] <= cutoff:  # others with the last score may have been cut off
                break
            if leader_scores[place] < leader_scores[rank]:
                rank = place
            ranks[leaders[place]] = min(ranks[leaders[place]], rank)
    return ranks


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
