"""Cases in which the mixtures come from another laboratory and assay than the reference, as they do for most users.

`CASES[name]()` is as in `cases.py`. Where the truth is a share of RNA, `mixtures.uns["fractions"]` is `"rna"`.
Truth columns that the mixtures cannot hold are zero, so a type found there counts as an error.
"""

import anndata as ad
import cases
import numpy as np
import pandas as pd
from scipy import sparse

LYMPHOCYTES = ["T cells CD4", "T cells CD8", "NK cells", "B cells"]
CORTEX_NEURONS = [
    "L2.3.IT",
    "L4.IT",
    "L5.ET",
    "L5.6.IT.Car3",
    "L5.6.NP",
    "L6.CT",
    "L6b",
    "LAMP5",
    "PAX6",
    "PVALB",
    "SST",
    "VIP",
]


def cells_from(name, depth=None, n=120):
    """Draw cells around a table of mean profiles, for the tools that need cells. The platform gap stays real."""
    profiles, rng = cases.read(name), np.random.RandomState(0)
    means = profiles.X.toarray()
    means = means if depth is None else means / means.sum(1, keepdims=True) * depth
    blocks = [rng.poisson(m * rng.gamma(4, 1 / 4, (n, len(m))) * rng.gamma(8, 1 / 8, (n, 1))) for m in means]
    obs = pd.DataFrame({"cell_type": np.repeat(profiles.obs["cell_type"].to_numpy(), n), "donor": "one"})
    counts = sparse.vstack([sparse.csr_matrix(block, dtype="float32") for block in blocks], "csr")
    return ad.AnnData(counts, obs.set_axis(obs.index.astype(str)), profiles.var[[]])


def blend(purified, seed, n=36):
    """Mix sequenced, purified samples in random shares of RNA, each time from other samples."""
    rng = np.random.RandomState(seed)
    index = purified.obs.groupby("cell_type").indices
    values = purified.X.toarray().astype(float)
    values *= np.median(values.sum(1)) / values.sum(1, keepdims=True)
    shares = rng.dirichlet(np.ones(len(index)), n)
    rows = np.array([row @ values[[rng.choice(index[name]) for name in index]] for row in shares])
    counted = np.all(purified.X.data % 1 == 0)
    mix = ad.AnnData(sparse.csr_matrix(rows.round() if counted else rows, dtype="float32"), var=purified.var[[]])
    mix.obs_names = [f"m{i}" for i in range(n)]
    mix.obsm["truth"] = pd.DataFrame(shares, mix.obs_names, list(index))
    return of_rna(complete(mix))


def of_rna(mix):
    mix.uns["fractions"] = "rna"
    return mix


def complete(mix):
    mix.uns["pooled"] = True
    return mix


def sorted_blood(*left_out):
    samples = cases.read("bulk_leucegene_sorted")
    return samples[~samples.obs["cell_type"].isin(left_out)]


def sorted_brain():
    samples = cases.read("bulk_zhang_brain_purified")
    return samples[~samples.obs["group"].str.contains("fetal|GBM|sclerotic|whole")]


def rna_mixtures():
    cells = cases.read("mixology_sc_dropseq")
    return cells[cells.obs["demuxlet_cls"] == "SNG"], of_rna(cases.read("bulk_mixology_rnamix"))


def exocrine():
    cells = cases.read("segerstolpe_exocrine_ref")
    groups = {"acinar": ["acinar"], "ductal": ["ductal"], "PSC": ["activated_stellate", "quiescent_stellate"]}
    return cells[cells.obs["cell_type"].isin(groups)], cases.relabel(cases.read("baron_pancreas_human"), groups)


def node_and_blood():
    return cases.read("lymphnode_ref"), cases.relabel(cases.read("pbmc3k"), cases.PBMC3K_GROUPS)


NODE_GROUPS = {
    "B cells": ["B", "B_Plasma"],
    "T cells CD4": ["T_CD4"],
    "T cells CD8": ["T_CD8"],
    "NK cells": ["NK", "ILC"],
    "Monocytes": ["Monocytes", "Macrophages"],
}

CASES = {
    "field_retina": cases.case(lambda: (cells_from("retina_profiles_batch1"), cases.read("bulk_retina_batch2"))),
    "field_blood_linsley": cases.case(
        lambda: (
            cases.read("newman_blood"),
            cases.measured("bulk_linsley_blood", cases.same("Lymphocytes", "Monocytes", "Neutrophils")),
        ),
        {"Lymphocytes": LYMPHOCYTES},
    ),
    "field_melanoma": cases.case(
        lambda: (cases.read("lymphnode_ref"), cases.read("bulk_racle_melanoma")),
        {"B cell": ["B", "B_Plasma"], "NK cell": ["NK"], "T cell CD4+": ["T_CD4"], "T cell CD8+": ["T_CD8"]},
    ),
    "field_sorted_blood": cases.case(
        lambda: (cases.read("newman_blood"), blend(sorted_blood(), 21)),
        {"Bcells": ["B cells"], "Granulocytes": ["Neutrophils"], "Tcells": ["T cells CD4", "T cells CD8"]},
    ),
    "field_sorted_brain": cases.case(lambda: (cases.read("darmanis_brain_ref"), blend(sorted_brain(), 22))),
    "field_sorted_brain_nuclei": cases.case(
        lambda: (cells_from("allen_human_cortex_profiles", 8000, 60), blend(sorted_brain(), 23)),
        {"Neuron": CORTEX_NEURONS, "Oligodendrocyte": ["Oligodendrocyte", "OPC"]},
    ),
    "field_islets_full_length": cases.case(
        lambda: (cases.read("baron_pancreas_human"), complete(cases.read("pseudobulk_xin_islets")))
    ),
    "field_rna_mixtures": cases.case(rna_mixtures),
    "field_spots_exocrine": cases.case(lambda: cases.spots(exocrine(), 24)),
    "field_spots_node_blood": cases.case(lambda: cases.spots(node_and_blood(), 25), NODE_GROUPS),
}
