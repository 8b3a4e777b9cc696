"""Rank genes by how well they tell each pair of types apart."""

from functools import partial

import numpy as np

from scadroit._blocks.jit import in_place
from scadroit._blocks.threads import thread_map

UNRANKED = np.iinfo(np.int32).max
_STRIDE = 32


@in_place
def _find_leaders(
    means: np.ndarray,
    variances: np.ndarray,
    firsts: np.ndarray,
    scores: np.ndarray,
    bits: np.ndarray,
    heaps: np.ndarray,
) -> None:
    """Keep, in a heap for each pair of types, the genes that the first has most in excess, as `score << 32 | gene`.

    `bits` is `scores` seen as integers, which have the same order if positive. A heap's last entry is a stopper.
    """
    size = heaps.shape[1] - 1
    for pair in range(len(heaps)):  # the few firsts stay in the cache while the seconds pass
        heap, first, second = heaps[pair], firsts[pair % len(firsts)], pair // len(firsts)
        for gene in range(means.shape[1]):
            gap = means[first, gene] - means[second, gene]
            scores[gene] = gap * abs(gap) / (variances[first, gene] + variances[second, gene])
        for start in range(0, len(bits), _STRIDE):
            least, contenders = np.int32(heap[0] >> 32), False
            for p in range(_STRIDE):
                contenders |= bits[np.uint64(start + p)] > least
            for gene in range(start, start + _STRIDE * contenders):
                key, place, child = bits[gene] << 32 | gene, 0, 1
                if key > heap[0]:
                    while child < size:
                        child += heap[np.uint64(child + 1)] < heap[np.uint64(child)]
                        if heap[np.uint64(child)] > key:
                            break
                        heap[np.uint64(place)], place, child = heap[np.uint64(child)], child, 2 * child + 1
                    heap[place] = key


def best_pair_ranks(means: np.ndarray, variances: np.ndarray, firsts: np.ndarray, depth: int) -> np.ndarray:
    """Give each gene's best rank, from 0, among the genes that are higher in one of the types `firsts` than in another.

    Genes are ordered by squared difference over its variance, and ties share a rank. Ranks end at `depth`.
    """
    n_types, n_genes = means.shape
    heaps = np.zeros((len(firsts) * n_types, depth + 1), np.int64)
    heaps[:, -1] = np.iinfo(np.int64).max
    scores = np.zeros(n_genes + -n_genes % _STRIDE, np.float32)
    _find_leaders(means, variances, firsts, scores, scores.view(np.int32), heaps)
    keys = np.sort(heaps[:, :-1])[:, ::-1]
    best, leaders = keys >> 32, keys & 0xFFFFFFFF
    places = np.maximum.accumulate(np.arange(depth, dtype=np.int32) * (best < np.roll(best, 1, axis=1)), axis=1)
    ranks, is_ranked = np.full(n_genes, UNRANKED, np.int32), best > best[:, -1:]  # the last may have had equals
    np.minimum.at(ranks, leaders[is_ranked], places[is_ranked])
    return ranks


def pair_ranks(shares: np.ndarray, variances: np.ndarray, n_genes: int, n_threads: int) -> np.ndarray:
    """Give each gene's best rank over all ordered pairs of types; about `n_genes` are ranked, the rest `UNRANKED`."""
    n_types = len(shares)
    if n_types == 1:
        return np.zeros(shares.shape[1], np.int32)
    depth = min(2 * n_genes // n_types + 2, shares.shape[1] + 1)

    parts = np.array_split(np.arange(n_types), 2 + n_types // 12)
    rank = partial(best_pair_ranks, shares, variances, depth=depth)
    ranks = np.min(list(thread_map(rank, parts, n_threads, "Ranking genes")), axis=0)
    return np.where(ranks <= np.sort(ranks)[:n_genes][-1], ranks, UNRANKED)
