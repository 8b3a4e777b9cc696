"""Remove one type from the reference, and compare the unexplained share with that type's share of RNA."""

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


def missing_types():
    import cases

    def unexplained(mix, reference, **arguments):
        return sa.tl.deconvolve(mix, reference, copy=True, **arguments).obs["proportions_unexplained"].to_numpy()

    pairs = {
        "islets, other donors": (cases.islets(), ["acinar", "alpha", "beta", "ductal", "endothelial"]),
        "PBMC, other donors": (cases.kang(), ["B cells"]),
        "PBMC, same donor": (cases.halves(cases.read("pbmc3k")), ["B", "Platelet"]),
    }
    table = {}
    for name, ((reference, cells), removed) in pairs.items():
        reference = reference.copy()
        sa.tl.adroit_reference(reference, "cell_type", sample_key="donor")
        bulk, spots = cases.bulk((reference, cells), (4, 8), 41)[1], cases.spots((reference, cells), 42)[1]
        complete = {"bulk": unexplained(bulk, reference).mean(), "spots": unexplained(spots, reference).mean()}
        for cell_type in removed:
            kept = {"cell_types": sorted(set(reference.obs["cell_type"]) - {cell_type})}
            truth, found = rna_truth(cells, bulk, cell_type), unexplained(bulk, reference, **kept)
            alone = [unexplained(bulk[[row]], reference, **kept)[0] for row in range(bulk.n_obs)]
            constant = bulk[truth == 0].copy()
            profile = np.asarray(cells[cells.obs["cell_type"] == cell_type].X.sum(axis=0))
            constant.X = np.round(
                constant.X.toarray() + np.asarray(constant.X.sum(axis=1)) * profile / profile.sum() / 4
            )
            table[f"{name}: {cell_type}"] = {
                "r, bulk": stats.pearsonr(truth, found).statistic,
                "r, each alone": stats.pearsonr(truth, alone).statistic,
                "r, spots": stats.pearsonr(
                    rna_truth(cells, spots, cell_type), unexplained(spots, reference, **kept)
                ).statistic,
                "slope, bulk": stats.linregress(truth, found).slope,
                "at a constant 0.2": unexplained(constant, reference, **kept).mean(),
                "none missing, bulk": complete["bulk"],
                "none missing, spots": complete["spots"],
            }
    show("The unexplained share with one type removed", pd.DataFrame(table).T.rename_axis("removed"), 2)

    table = {}
    for name in ("real_blood_newman", "real_pbmc_monaco", "real_pbmc_finotello", "real_pbmc_hoek"):
        reference, mix = prepared(cases.CASES[name])
        kept = [cell_type for cell_type in reference.obs["cell_type"].cat.categories if "Mono" not in cell_type]
        table[name] = {
            "all types": unexplained(mix, reference).mean(),
            "without monocytes": unexplained(mix, reference, cell_types=kept).mean(),
        }
    show("The unexplained share across platforms", pd.DataFrame(table).T.rename_axis("case"), 2)


if __name__ == "__main__":
    parse(__doc__, "all")
    missing_types()
