"""Remove one type from the reference, and compare the unexplained share with that type's share of RNA."""

import cases
import numpy as np
import pandas as pd
from common import parse, prepared, show
from scipy import stats

import scadroit as sa


def rna_truth(cells, mix, cell_type):
    """The share of RNA that the pooled cells of a type gave, on average."""
    sizes = pd.Series(np.asarray(cells.X.sum(axis=1)).ravel()).groupby(cells.obs["cell_type"].to_numpy()).mean()
    rna = mix.obsm["truth"] * sizes
    return (rna[cell_type] / rna.sum(axis=1)).to_numpy()


def unexplained(mix, reference, without=()):
    kept = sorted(set(reference.obs["cell_type"]) - set(without))
    return (
        sa.tl.deconvolve(mix, reference, cell_types=kept, check=False, copy=True)
        .obs["proportions_unexplained"]
        .to_numpy()
    )


def with_a_fifth_of(cells, mix):
    mix, profile = mix.copy(), np.asarray(cells.X.sum(axis=0))
    mix.X = np.round(mix.X.toarray() + np.asarray(mix.X.sum(axis=1)) * profile / profile.sum() / 4)
    return mix


def remove_each(title, tissues):
    table = {}
    for name, ((reference, cells), removed) in tissues.items():
        reference, n_types = reference.copy(), cells.obs["cell_type"].nunique()
        sa.tl.adroit_reference(reference, "cell_type", sample_key="donor")
        bulk = cases.bulk((reference, cells), (min(4, n_types - 2), min(8, n_types)), 41)[1]
        spots = cases.spots((reference, cells), 42)[1]
        spots = spots[np.asarray(spots.X.sum(axis=1)).ravel() > 0]
        complete = [np.nanmean(unexplained(mix, reference)) for mix in (bulk, spots)]
        for cell_type in removed:
            truth, row = rna_truth(cells, bulk, cell_type), {}
            alone = np.concatenate([unexplained(bulk[[i]], reference, [cell_type]) for i in range(12)])
            for kind, known, found in [
                ("bulk", truth, unexplained(bulk, reference, [cell_type])),
                ("spots", rna_truth(cells, spots, cell_type), unexplained(spots, reference, [cell_type])),
                ("each alone", truth[:12], alone),
            ]:
                line = stats.linregress(known, found, nan_policy="omit")
                row[f"{kind}: r, slope"] = f"{line.rvalue:.2f}, {line.slope:.2f}"
            constant = with_a_fifth_of(cells[cells.obs["cell_type"] == cell_type], bulk[truth == 0])
            table[f"{name}: {cell_type}"] = row | {
                "at a constant 0.2": f"{unexplained(constant, reference, [cell_type]).mean():.2f}",
                "none missing: bulk, spots": "{:.2f}, {:.2f}".format(*complete),
            }
    show(title, pd.DataFrame(table).T.rename_axis("removed"))


def development():
    shared_groups = {name: cases.PBMC3K_GROUPS[name] for name in cases.ZHENG_GROUPS}
    pbmc, sorted_pbmc = cases.read("pbmc3k"), cases.read("zheng_sorted_pbmc")
    studies = cases.relabel(pbmc, shared_groups), cases.relabel(sorted_pbmc, cases.ZHENG_GROUPS)
    tissues = {
        "islets, other donors": (cases.islets(), ["acinar", "alpha", "beta", "delta", "ductal", "endothelial"]),
        "PBMC, other donors": (cases.kang(), ["B cells", "CD14+ Monocytes", "NK cells"]),
        "PBMC, same donor": (cases.halves(pbmc), ["B", "Platelet"]),
        "sorted PBMC": (cases.halves(sorted_pbmc), ["CD19+ B", "CD14+ Monocyte", "CD34+"]),
        "PBMC, other study": (studies, ["B cells", "Monocytes"]),
        "STARmap": (cases.by_donor(cases.read("starmap_visp_cells"), ["rep2"]), ["Astro", "Oligo"]),
        "cortex, 44 types": (cases.halves(cases.read("allen_mop_ref")), ["Astro Aqp4", "Macrophage", "OPC Pdgfra"]),
        "MERFISH": (cases.halves(cases.read("merfish_poa_cells")), ["Astrocyte", "OD Mature", "Ependymal"]),
    }
    remove_each("Tissues of which some took part in choosing the settings", tissues)


def held_out():
    removed = {
        "newman_blood": ["B cells", "Monocytes"],
        "seqfish_cortex_cells": ["Choroid.plexus", "Endothelial"],
        "pdac_ref": ["T_cells_&_NK_cells", "Tuft_cells"],
    }
    tissues = {name: (cases.halves(cases.read(name)), types) for name, types in removed.items()}
    remove_each("Tissues that were kept aside", tissues)


def platforms():
    table = {}
    for name in ("real_blood_newman", "real_pbmc_monaco", "real_pbmc_finotello", "real_pbmc_hoek"):
        reference, mix = prepared(cases.CASES[name])
        monocytes = [cell_type for cell_type in reference.obs["cell_type"].cat.categories if "Mono" in cell_type]
        table[name] = {
            "all types": unexplained(mix, reference).mean(),
            "without monocytes": unexplained(mix, reference, monocytes).mean(),
            "monocytes by flow cytometry": (mix.obsm["truth"]["Monocytes"] / mix.obsm["truth"].sum(axis=1)).mean(),
        }
    show("Real bulk against single cells", pd.DataFrame(table).T.rename_axis("case"), 2)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (development, held_out, platforms)}
    for chosen in parse(__doc__, *sections).sections:
        sections[chosen]()
