"""Accuracy cases beyond those of `cases.py`, built from the same public data with other pairings, splits and draws.

`DEVELOPMENT` took part in choosing the default method's form. `HELD_OUT` was only ever scored as a whole.
Many have skewed or near-identical compositions and a simulated platform effect, which those lack.
"""

import cases
import numpy as np
from cases import PBMC3K_GROUPS, ZHENG_GROUPS, by_donor, case, halves, read, relabel

KANG_GROUPS = {
    "B cells": ["B cells"],
    "T cells CD4": ["CD4 T cells"],
    "T cells CD8": ["CD8 T cells"],
    "NK cells": ["NK cells"],
    "Monocytes": ["CD14+ Monocytes", "FCGR3A+ Monocytes"],
    "DC": ["Dendritic cells"],
}
STARMAP_CLASSES = {
    "Excitatory": ["eL2_3", "eL4", "eL5", "eL6"],
    "Inhibitory": ["PVALB", "SST", "VIP"],
    "Astrocyte": ["Astro"],
    "Oligodendrocyte": ["Oligo"],
    "Microglia": ["Micro"],
    "Vascular": ["Endo", "Smc"],
}
SEQFISH_CLASSES = {
    "Excitatory": ["Excitatory.layer.II", "Excitatory.layer.3", "Excitatory.layer.4", "Excitatory.layer.5.6"],
    "Inhibitory": ["Interneurons", "Interneurons.deep"],
    "Astrocyte": ["Astrocytes.deep", "Astrocytes.superficial"],
    "Oligodendrocyte": ["Oligodendrocytes", "OPC"],
    "Microglia": ["Microglia"],
    "Vascular": ["Endothelial"],
}


def skewed(pair, n, n_cells, *, spread, platform=0.0, keep=0.5, seed):
    """Mixtures around one uneven composition that is unrelated to the reference's; `spread` is the log-scale SD."""
    reference, cells = pair
    rng = np.random.RandomState(seed)
    pools = [pool for _, pool in sorted(cells.obs.groupby("cell_type").indices.items()) if len(pool) >= 10]
    centre, rows, members = rng.lognormal(0, 1.2, len(pools)), [], []
    for row in range(n):
        shares = centre * rng.lognormal(0, spread, len(pools))
        for pool, size in zip(pools, rng.multinomial(rng.randint(*n_cells), shares / shares.sum()), strict=True):
            members += list(rng.choice(rng.permutation(pool)[: len(pool) // 2], size))
            rows += [row] * size
    mix = cases.pool(cells, rows, members)
    capture = rng.lognormal(0, platform, mix.n_vars)[mix.X.indices] * keep / np.exp(2 * platform)
    mix.X.data = rng.binomial(mix.X.data.astype(int), capture.clip(max=1)).astype("float32")
    mix.X.eliminate_zeros()
    return reference, mix


def cohort(pair, seed, spread=0.7, platform=0.0):
    return skewed(pair, 20, (500, 3000), spread=spread, platform=platform, seed=seed)


def dense_spots(pair, seed, platform=0.0):
    """Spots of many cells and many types, where a sparse prior would be wrong."""
    return skewed(pair, 500, (8, 35), spread=0.8, platform=platform, keep=0.3, seed=seed)


def squares(pair, side):
    """Pool real tissue on a grid; `side` is in typical distances between neighbouring cells."""
    from scipy.spatial import KDTree

    reference, cells = pair
    xy = np.asarray(cells.obsm["spatial"], float)
    square = ((xy - xy.min(0)) // (side * np.median(KDTree(xy).query(xy, 2)[0][:, 1]))).astype(int)
    return reference, cases.grid(cells, square[:, 0] * 10_000 + square[:, 1])


def one_donor(pair):
    pair[1].obs["donor"] = "one"
    return pair


def islets(donors):
    return by_donor(read("baron_pancreas_human"), donors)


def kang(donors):
    return by_donor(read("kang_pbmc_8donors"), donors)


def lymph_and_monocytes(name, groups):
    return relabel(read(name), {group: groups[group] for group in ZHENG_GROUPS})


def newman_cells():
    cells = read("newman_blood")
    return cells[cells.obs["cell_type"] != "Neutrophils"].copy()


def without_dc(mix):
    mix.obsm["truth"] = mix.obsm["truth"].drop(columns="DC")
    return mix


def merfish_sides():
    cells = read("merfish_poa_cells")
    x = np.asarray(cells.obsm["spatial"])[:, 0]
    return cases.split(cells, x < np.median(x))


def starmap_replicate(name):
    return by_donor(read("starmap_visp_cells"), [name])


def tumour():
    return one_donor(halves(read("pdac_ref")))


def hippocampus():
    return one_donor(halves(read("saunders_hippocampus_ref")))


DEVELOPMENT = {
    "bulk_islets_swapped": case(lambda: cohort(islets(["human3", "human4"]), 21)),
    "bulk_islets_alike": case(lambda: cohort(islets(["human1"]), 22, spread=0.1, platform=0.7)),
    "bulk_tumour": case(lambda: cohort(tumour(), 23, platform=0.5)),
    "bulk_pbmc_from_kang": case(
        lambda: cohort((read("kang_pbmc_8donors"), relabel(read("pbmc3k"), PBMC3K_GROUPS)), 24), KANG_GROUPS
    ),
    "bulk_newman_from_pbmc3k": case(lambda: cohort((read("pbmc3k"), newman_cells()), 25), PBMC3K_GROUPS),
    "real_monaco_from_kang": case(lambda: (read("kang_pbmc_8donors"), cases.monaco()), KANG_GROUPS),
    "real_finotello_from_newman": case(lambda: (read("newman_blood"), without_dc(cases.finotello()))),
    "real_monaco_from_zheng": case(lambda: (read("zheng_sorted_pbmc"), without_dc(cases.monaco())), ZHENG_GROUPS),
    "spots_kang": case(lambda: cases.spots(kang(["107", "1015", "1256"]), 26)),
    "spots_tumour_dense": case(lambda: dense_spots(tumour(), 27, 0.5)),
    "spots_islets_dense": case(lambda: dense_spots(islets(["human3", "human4"]), 28, 0.7)),
    "spots_newman_from_pbmc3k": case(lambda: cases.spots((read("pbmc3k"), newman_cells()), 29), PBMC3K_GROUPS),
    "tissue_merfish_sides": case(lambda: squares(merfish_sides(), 5)),
    "tissue_starmap_from_seqfish": case(
        lambda: squares(
            (
                relabel(read("seqfish_cortex_cells"), SEQFISH_CLASSES),
                relabel(starmap_replicate("rep1")[0], STARMAP_CLASSES),
            ),
            4,
        )
    ),
}

HELD_OUT = {
    "bulk_kang_alike": case(lambda: cohort(kang(["107", "1015"]), 31, spread=0.1)),
    "bulk_hippocampus": case(lambda: cohort(hippocampus(), 32, platform=0.5)),
    "bulk_cortex_skewed": case(lambda: cohort(halves(read("allen_mop_ref")), 33, platform=0.3)),
    "bulk_kang_from_newman": case(
        lambda: cohort((read("newman_blood"), lymph_and_monocytes("kang_pbmc_8donors", KANG_GROUPS)), 34)
    ),
    "bulk_islets_one_donor": case(lambda: cases.bulk(islets(["human3"]), (4, 10), 35)),
    "real_finotello_from_kang": case(lambda: (read("kang_pbmc_8donors"), cases.finotello()), KANG_GROUPS),
    "real_monaco_from_newman": case(lambda: (newman_cells(), without_dc(cases.monaco()))),
    "real_hoek_from_kang": case(
        lambda: (read("kang_pbmc_8donors"), read("bulk_hoek_pbmc")), cases.with_t_cells(KANG_GROUPS)
    ),
    "spots_hippocampus": case(lambda: cases.spots(hippocampus(), 36, keep=0.6)),
    "spots_zheng_dense": case(lambda: dense_spots(halves(read("zheng_sorted_pbmc")), 37, 0.5)),
    "spots_tumour_shallow": case(lambda: cases.spots(tumour(), 38, (1, 3), 0.15)),
    "spots_pbmc3k_from_newman": case(
        lambda: cases.spots((read("newman_blood"), lymph_and_monocytes("pbmc3k", PBMC3K_GROUPS)), 39)
    ),
    "tissue_starmap_swapped": case(lambda: squares(starmap_replicate("rep1"), 3)),
    "tissue_seqfish_from_starmap": case(
        lambda: squares(
            (
                relabel(read("starmap_visp_cells"), STARMAP_CLASSES),
                relabel(read("seqfish_cortex_cells"), SEQFISH_CLASSES),
            ),
            3,
        )
    ),
}
