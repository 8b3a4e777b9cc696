"""The accuracy cases: each is a single-cell reference and mixtures of known composition.

`CASES[name]()` returns `(reference, mixtures)`. Both hold their values in `X`. The
reference has `obs["cell_type"]` and `obs["donor"]`. The mixtures have `obsm["truth"]`
(fractions of cells) and `uns["groups"]`, which names the reference types behind a truth
column where the two label sets differ. No cell is in both a reference and its mixtures.
"""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"  # or what --data names

PBMC3K_GROUPS = {
    "B cells": ["B"],
    "T cells CD4": ["Naive CD4 T", "Memory CD4 T"],
    "T cells CD8": ["CD8 T"],
    "NK cells": ["NK"],
    "Monocytes": ["CD14+ Mono", "FCGR3A+ Mono"],
    "DC": ["DC"],
}
ZHENG_GROUPS = {
    "B cells": ["CD19+ B"],
    "T cells CD4": ["CD4+ T Helper2", "CD4+_CD45RO+ Memory", "CD4+_CD25 T Reg", "CD4+_CD45RA+_CD25- Naive T"],
    "T cells CD8": ["CD8+ Cytotoxic T", "CD8+_CD45RA+ Naive Cytotoxic"],
    "NK cells": ["CD56+ NK"],
    "Monocytes": ["CD14+ Monocyte"],
}
MOFFITT_GROUPS = {
    "Astrocyte": ["Astrocytes"],
    "OD Immature": ["Immature oligodendrocyte", "Newly formed oligodendrocyte"],
    "OD Mature": ["Mature oligodendrocyte"],
    "Pericytes": ["Mural"],
}


def read(name):
    if not (path := DATA / f"{name}.h5ad").exists():
        raise SystemExit(f"There is no {path}. Name the folder with --data; benchmarks/data.md lists its files.")
    cells = ad.read_h5ad(path)
    if "cell_type" in cells.obs:
        cells.obs["cell_type"] = cells.obs["cell_type"].astype(str).str.strip().str.replace("/", "_")
        cells.obs["donor"] = cells.obs["donor"].astype(str) if "donor" in cells.obs else "one"
    return cells


def split(cells, is_reference):
    """Reference cells, and those of the others whose type the reference has."""
    is_reference = np.asarray(is_reference)
    known = cells.obs["cell_type"].isin(set(cells.obs["cell_type"][is_reference])).to_numpy()
    return cells[is_reference], cells[~is_reference & known]


def halves(cells):
    return split(cells, cells.obs.groupby("cell_type").cumcount() % 2 == 0)


def by_donor(cells, donors):
    return split(cells, cells.obs["donor"].isin(donors))


def relabel(cells, groups):
    """The cells that belong to a group, labelled with it."""
    labels = cells.obs["cell_type"].map({t: g for g, types in groups.items() for t in types})
    cells = cells[labels.notna().to_numpy()].copy()
    cells.obs["cell_type"] = labels.dropna()
    return cells


def pool(cells, rows, members):
    """Sum cell `members[i]` into mixture `rows[i]`."""
    design = sparse.csr_matrix((np.ones(len(rows), "float32"), (rows, members)), (max(rows) + 1, cells.n_obs))
    mix = ad.AnnData(sparse.csr_matrix(design @ cells.X, dtype="float32"), var=cells.var[[]])
    mix.X.sort_indices()
    mix.obs_names = [f"m{i}" for i in range(mix.n_obs)]
    types = pd.get_dummies(cells.obs["cell_type"], dtype=float)
    counts = design @ types.to_numpy()
    mix.obsm["truth"] = pd.DataFrame(counts / counts.sum(1, keepdims=True), mix.obs_names, types.columns)
    mix.uns["pooled"] = True
    return mix


def draw(cells, n, n_cells, n_types, *, seed, keep):
    """`n` mixtures, each from one donor; `keep` is the typical share of molecules captured.

    Each mixture uses its own third of the cells, and capture varies by mixture and by gene.
    """
    rng = np.random.RandomState(seed)  # its stream never changes between NumPy versions
    index = cells.obs.groupby(["donor", "cell_type"]).indices
    donors = sorted({donor for donor, _ in index})
    rows, members = [], []
    for row in range(n):
        pools = [index[key] for key in sorted(index) if key[0] == donors[row % len(donors)] and len(index[key]) >= 5]
        chosen = rng.permutation(len(pools))[: rng.randint(n_types[0], n_types[1] + 1)]
        sizes = rng.multinomial(rng.randint(n_cells[0], n_cells[1] + 1), rng.dirichlet(np.ones(len(chosen))))
        for k, size in zip(chosen, sizes, strict=True):
            members += list(rng.choice(rng.permutation(pools[k])[: max(4, len(pools[k]) // 3)], size))
            rows += [row] * size
    mix = pool(cells, rows, members)
    capture = np.repeat((keep * rng.lognormal(0, 0.5, n)).clip(max=0.7), np.diff(mix.X.indptr))
    capture = (capture * rng.lognormal(0, 0.2, mix.X.nnz)).clip(max=1)
    mix.X.data = rng.binomial(mix.X.data.astype(int), capture).astype("float32")
    mix.X.eliminate_zeros()
    return mix


def bulk(pair, n_types, seed):
    return pair[0], draw(pair[1], 48, (1000, 1000), n_types, seed=seed, keep=0.5)


def spots(pair, seed, n_cells=(3, 12), keep=0.3):
    return pair[0], draw(pair[1], 1000, n_cells, (1, 5), seed=seed, keep=keep)


def grid(cells, spot):
    """Pool neighbouring cells of real tissue; `spot` names each cell's spot."""
    rows = pd.factorize(np.asarray(spot), sort=True)[0]
    mix = pool(cells, rows, np.arange(cells.n_obs))
    mix.obsm["spatial"] = pd.DataFrame(np.asarray(cells.obsm["spatial"])).groupby(rows).mean().to_numpy()
    return mix


def measured(name, columns):
    """Real bulk with its flow-cytometry columns summed into `columns`."""
    mix = read(name)
    mix.obsm["truth"] = pd.DataFrame({new: mix.obsm["truth"][old].sum(axis=1) for new, old in columns.items()})
    return mix


def same(*names):
    return {name: [name] for name in names}


def monaco():
    columns = same("B cells", "T cells CD4", "NK cells", "Monocytes")
    return measured(
        "bulk_monaco_pbmc", columns | {"T cells CD8": ["T cells CD8", "MAIT", "T gd"], "DC": ["mDC", "pDC"]}
    )


def finotello():
    columns = same("B cells", "T cells CD8", "NK cells", "Monocytes")
    return measured("bulk_finotello_pbmc", columns | {"T cells CD4": ["T cells CD4 conv", "Tregs"], "DC": ["mDC"]})


def with_t_cells(groups):
    return groups | {"T cells": groups["T cells CD4"] + groups["T cells CD8"]}


def cell_lines(name):
    reference, mix = read("mixology_sc_dropseq"), read(name)
    return reference[reference.obs["demuxlet_cls"] == "SNG"], mix[mix.obs["poor_quality"] == "NO"]


def merfish():
    cells = read("merfish_poa_cells")
    xy = np.asarray(cells.obsm["spatial"])
    square = ((xy - xy.min(0)) // 60).astype(int)
    return read("moffitt_scrna_ref"), grid(cells, square[:, 0] * 1000 + square[:, 1])


def starmap():
    reference, cells = by_donor(read("starmap_visp_cells"), ["rep2"])
    return reference, grid(cells, cells.obs["spot"].astype(str))


def seqfish():
    cells = read("seqfish_cortex_cells")
    reference, cells = split(cells, cells.obs["spot"].astype(str) == "")
    return reference, grid(cells, cells.obs["fov"].astype(str) + "/" + cells.obs["spot"].astype(str))


def islets():
    return by_donor(read("baron_pancreas_human"), ["human1", "human2"])


def t_subtypes():
    cells = read("zheng_sorted_pbmc")
    return halves(cells[cells.obs["cell_type"].isin(with_t_cells(ZHENG_GROUPS)["T cells"])])


def kang():
    return by_donor(read("kang_pbmc_8donors"), ["101", "1016", "1244", "1039"])


def case(build, groups=None):
    def load():
        reference, mix = build()
        reference, mix = reference.copy(), mix.copy()
        reference.obs = reference.obs[["cell_type", "donor"]].astype("category")
        mix.uns["groups"] = groups or {}
        if mix.uns.pop("pooled", False):  # every cell is known, so the reference's other types are absent
            present = {t for name in mix.obsm["truth"] for t in mix.uns["groups"].get(name, [name])}
            mix.obsm["truth"][sorted(set(reference.obs["cell_type"]) - present)] = 0.0
        return reference, mix

    return load


CASES = {
    "bulk_islets_donors": case(lambda: bulk(islets(), (4, 10), 1)),
    "bulk_pbmc_donors": case(lambda: bulk(kang(), (4, 8), 2)),
    "bulk_pbmc_studies": case(
        lambda: bulk((read("pbmc3k"), relabel(read("zheng_sorted_pbmc"), ZHENG_GROUPS)), (3, 5), 3), PBMC3K_GROUPS
    ),
    "bulk_t_subtypes": case(lambda: bulk(t_subtypes(), (3, 6), 4)),
    "bulk_cortex_30_of_44": case(lambda: bulk(halves(read("allen_mop_ref")), (30, 30), 5)),
    "real_blood_newman": case(lambda: (read("newman_blood"), read("bulk_newman_blood"))),
    "real_pbmc_monaco": case(lambda: (read("pbmc3k"), monaco()), PBMC3K_GROUPS),
    "real_pbmc_finotello": case(lambda: (read("pbmc3k"), finotello()), PBMC3K_GROUPS),
    "real_pbmc_hoek": case(lambda: (read("pbmc3k"), read("bulk_hoek_pbmc")), with_t_cells(PBMC3K_GROUPS)),
    "real_cell_lines": case(lambda: cell_lines("bulk_mixology_cellmix_90cell")),
    "spots_pbmc": case(lambda: spots(halves(read("pbmc3k")), 6)),
    "spots_islets_donors": case(lambda: spots(islets(), 7)),
    "spots_islets_shallow": case(lambda: spots(islets(), 8, (1, 3), 0.02)),
    "spots_pbmc_studies": case(
        lambda: spots(
            (read("zheng_sorted_pbmc"), relabel(read("pbmc3k"), {g: PBMC3K_GROUPS[g] for g in ZHENG_GROUPS})), 9
        ),
        ZHENG_GROUPS,
    ),
    "spots_cortex_44": case(lambda: spots(halves(read("allen_mop_ref")), 10, keep=0.6)),
    "tissue_merfish": case(merfish, MOFFITT_GROUPS),
    "tissue_starmap": case(starmap),
    "tissue_seqfish": case(seqfish),
    "tissue_nine_cell_wells": case(lambda: cell_lines("bulk_mixology_cellmix_9cell")),
}


def rmse(proportions, mix):
    """Root mean squared error in fractions of cells.

    Flow cytometry is compared over the types it measured. A row with no estimate counts as equal shares.
    """
    truth = mix.obsm["truth"]
    groups = {name: list(mix.uns["groups"].get(name, [name])) for name in truth}
    found = np.column_stack([proportions.reindex(columns=types).sum(axis=1) for types in groups.values()]) + 1e-12
    truth = truth.to_numpy()
    return float(np.sqrt(np.mean((found / found.sum(1, keepdims=True) - truth / truth.sum(1, keepdims=True)) ** 2)))
