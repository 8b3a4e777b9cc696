"""Score the default method: beside the peers, without each of its parts, and in the uses that the cases leave out."""

import anndata as ad
import cases
import common
import further_cases
import numpy as np
import pandas as pd
from common import geometric_mean, grouped, parse, prepared, show, truth_of
from scipy import stats

import scadroit as sa
from scadroit._model.settings import Settings

ABLATIONS = {
    "nothing": {},
    "denoising": {"denoise": False},
    "the platform correction": {"correct_platform": False},
    "the markers' lead in the platform fit": {"settings": Settings(quarter_weight_rank=1e9)},
    "adapting profiles": {"settings": Settings(adapt_cv=1e-6)},
    "adapting profiles and variances": {"adapt": False},
    "the prior on bulk rows": {"settings": Settings(pseudocount=1e-6)},
}


def error(reference, mix, **arguments):
    sa.tl.deconvolve(mix, reference, **arguments)
    return cases.rmse(mix.obsm["proportions"], mix)


def scores():
    table = pd.DataFrame({"best peer": peers.idxmin(axis=1), "its RMSE": peers.min(axis=1)})
    for method in ("nnls", "adroit", "likelihood"):
        table[method] = pd.Series({name: error(*pair, method=method) for name, pair in shared.items()})
    table["ratio"] = (table["likelihood"] / table["its RMSE"]).round(2)
    show("RMSE in fractions of cells", table, 4)
    for method in ("nnls", "adroit", "likelihood"):
        print(f"\n{method}: {geometric_mean(table[method] / table['its RMSE']):.3f} times the best peer's error")
    each = {peer: (table["likelihood"] / errors).dropna() for peer, errors in peers.items()}
    each = {
        peer: {"cases": str(len(r)), "won": str((r < 1).sum()), "ratio": f"{geometric_mean(r):.2f}"}
        for peer, r in each.items()
    }
    show("Against each peer alone", pd.DataFrame(each).T.rename_axis("peer"))


def ablation():
    sets = {"shared": shared}
    sets |= {name: {case: prepared(load) for case, load in loads.items()} for name, loads in further.items()}
    table = {}
    for part, options in ABLATIONS.items():
        table[part] = {
            name: geometric_mean([error(*pair, options=options) for pair in pairs.values()])
            for name, pairs in sets.items()
        }
    table["everything (AdRoit)"] = {
        name: geometric_mean([error(*pair, method="adroit") for pair in pairs.values()]) for name, pairs in sets.items()
    }
    table = pd.DataFrame(table).T.rename_axis("without")
    show("Error without a part, over that with it", (table / table.iloc[0]).iloc[1:], 2)


def small_cohorts():
    table = {}
    for name, (reference, mix) in shared.items():
        if name.startswith(("bulk", "real")):
            alone = pd.concat(
                sa.tl.deconvolve(mix[[row]], reference, copy=True).obsm["proportions"] for row in range(mix.n_obs)
            )
            # Four copies of one sample, each with its own counting noise: a cohort that shows nothing but the platform.
            rng, alike = np.random.default_rng(0), []
            for row, counts in enumerate(mix.to_df().to_numpy()):
                copies = ad.AnnData(rng.poisson(counts, (4, mix.n_vars)).astype(np.float32), var=mix.var)
                sa.tl.deconvolve(copies, reference)
                alike.append(copies.obsm["proportions"].iloc[[0]].set_axis(mix.obs_names[[row]]))
            cohort = error(reference, mix)
            table[name] = {
                "alone": cases.rmse(alone, mix) / cohort,
                "near-identical": cases.rmse(pd.concat(alike), mix) / cohort,
            }
    table = pd.DataFrame(table).T.rename_axis("case")
    table.loc["geometric mean"] = table.apply(geometric_mean)
    show("Error of a sample alone, or among near-identical ones, over that in its cohort", table, 2)


def detection():
    for name in ("bulk_islets_donors", "bulk_cortex_30_of_44"):
        reference, mix = shared[name]
        sa.tl.deconvolve(mix, reference)
        found, truth = grouped(mix.obsm["proportions"], mix), truth_of(mix)
        present, absent = found[truth > 0.01], found[truth == 0]
        auc = stats.mannwhitneyu(present, absent).statistic / len(present) / len(absent)
        print(f"\n{name}: AUC {auc:.3f} for types above 1% against absent ones")

    table = {}
    for tissue, (reference, cells), types in [
        ("islets", cases.islets(), ["acinar", "alpha", "beta", "delta", "ductal", "endothelial"]),
        ("PBMC", cases.kang(), ["B cells", "CD14+ Monocytes", "NK cells"]),
    ]:
        reference, rng = reference.copy(), np.random.default_rng(0)
        sa.tl.adroit_reference(reference, "cell_type", sample_key="donor")
        for rare in types:
            is_rare = (cells.obs["cell_type"] == rare).to_numpy()
            rates = {}
            for column, n_rare in {"found at 2%": 20, "found when absent": 0}.items():
                members = [
                    np.r_[
                        rng.choice(np.flatnonzero(is_rare), n_rare), rng.choice(np.flatnonzero(~is_rare), 1000 - n_rare)
                    ]
                    for _ in range(50)
                ]
                mix = cases.pool(cells, np.repeat(np.arange(50), 1000), np.concatenate(members))
                sa.tl.deconvolve(mix, reference)
                rates[column] = (mix.obsm["proportions"][rare] > 0.005).mean()
            table[f"{tissue}: {rare}"] = rates
    show("How often a type of other donors is put above 0.5%", pd.DataFrame(table).T.rename_axis("type"), 2)


def real_data():
    reference, bulk = prepared(lambda: (cases.read("baron_pancreas_human"), cases.read("bulk_fadista_islets")))
    for method in ("likelihood", "adroit"):
        sa.tl.deconvolve(bulk, reference, method=method)
        found = bulk.obsm["proportions"]
        correlation = stats.spearmanr(found["beta"], bulk.obs["hba1c"]).statistic
        print(
            f"\nFadista, {method}: {found.mean().nlargest(3).round(2).to_dict()}; beta against HbA1c {correlation:.2f}"
        )

    reference, spots = prepared(lambda: (cases.read("starmap_visp_cells"), cases.read("starmap_visp_spots")))
    spots.uns["groups"] = {}
    table = {
        name.removeprefix("pred_"): cases.rmse(spots.obsm[name], spots)
        for name in spots.obsm
        if name.startswith("pred_")
    }
    table["scadroit"] = error(reference, spots)
    show(
        "STARmap spots, beside published results",
        pd.Series(table, name="RMSE").sort_values().rename_axis("tool").to_frame(),
    )


if __name__ == "__main__":
    runs = {run.__name__: run for run in (scores, ablation, small_cohorts, detection, real_data)}
    arguments = parse(__doc__, *runs)
    peers = common.peers("accuracy").loc[list(cases.CASES)]
    shared = {name: prepared(load) for name, load in cases.CASES.items()}
    further = {"development": further_cases.DEVELOPMENT, "held out": further_cases.HELD_OUT}
    for section in arguments.sections:
        runs[section]()
