"""Score the default method: beside the peers, without each of its parts, and in the uses that the cases leave out."""

import cases
import common
import field_cases
import further_cases
import numpy as np
import other_pairings
import pandas as pd
from common import blind_error, geometric_mean, grouped, parse, prepared, show, truth_of
from scipy import stats

import scadroit as sa
from scadroit._model.settings import Settings

ABLATIONS = {
    "nothing": {},
    "denoising": {"denoise": False},
    "the platform correction": {"correct_platform": False},
    "adaptation and scales": {"adapt": False},
    "scales": {"settings": Settings(marker_scale_variance=(1e-6, 0), read_scale_variance=(1e-6, 0))},
    "distrust of small folds": {"settings": Settings(small_fold_inflation=0, technical_inflation=0)},
}


def scores():
    for title, pairs in {"Another laboratory and assay": field, "Pooled cells, tissue and blood": pooled}.items():
        others = common.peers("accuracy").loc[list(pairs)]
        table = pd.DataFrame({"best peer": others.idxmin(axis=1), "its RMSE": others.min(axis=1)})
        for method in ("nnls", "adroit", "likelihood"):
            table[method] = pd.Series({name: blind_error(*pair, method=method) for name, pair in pairs.items()})
        table["ratio"] = (table["likelihood"] / table["its RMSE"]).round(2)
        show(title, table)
        for method in ("nnls", "adroit", "likelihood"):
            print(f"{method}: {geometric_mean(table[method] / table['its RMSE']):.3f} times the best peer's error")


def ablation():
    further = {"other pairings": other_pairings.CASES, "held out": further_cases.HELD_OUT}
    sets = {"another laboratory": field, "pooled": pooled}
    sets |= {name: {case: prepared(load) for case, load in loads.items()} for name, loads in further.items()}
    runs = {part: {"options": options} for part, options in ABLATIONS.items()}
    table = {
        part: {
            name: geometric_mean([blind_error(*pair, **run) for pair in pairs.values()]) for name, pairs in sets.items()
        }
        for part, run in (runs | {"everything (AdRoit)": {"method": "adroit"}}).items()
    }
    table = pd.DataFrame(table).T.rename_axis("without")
    show("Error without a part, over that with it", (table / table.iloc[0]).iloc[1:], 2)


def small_cohorts():
    table = {}
    for name, (reference, mix) in (field | pooled).items():
        if mix.n_obs <= 48:
            some, fractions = mix[:12].copy(), mix.uns.get("fractions", "cells")
            cohort, *alone = (
                sa.tl.deconvolve(part, reference, fractions=fractions, check=False, copy=True).obsm["proportions"]
                for part in (mix, *(some[[row]] for row in range(some.n_obs)))
            )
            table[name] = cases.rmse(pd.concat(alone), some) / cases.rmse(cohort[:12], some)
    table = pd.Series(table, name="alone").rename_axis("case")
    table["geometric mean"] = geometric_mean(table)
    show("Error of a sample alone, over that in its cohort", table.to_frame(), 2)


def detection():
    for name in ("bulk_islets_donors", "bulk_cortex_30_of_44"):
        reference, mix = pooled[name]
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
        print(f"\nFadista, {method}: {found.mean().round(3).to_dict()}; beta against HbA1c {correlation:.2f}")

    reference, spots = prepared(lambda: (cases.read("saunders_hippocampus_ref"), cases.read("visium_hippocampus")))
    sa.tl.deconvolve(spots, reference)
    found = spots.obsm["proportions"]
    leading = found.idxmax(axis=1).value_counts().rename("spots led")
    show("Mouse hippocampus", pd.concat([found.mean().rename("mean share"), leading], axis=1))

    reference, spots = prepared(lambda: (cases.read("starmap_visp_cells"), cases.read("starmap_visp_spots")))
    spots.uns["groups"] = {}
    table = {
        name.removeprefix("pred_"): cases.rmse(spots.obsm[name], spots)
        for name in spots.obsm
        if name.startswith("pred_")
    }
    table["scadroit"] = blind_error(reference, spots)
    show(
        "STARmap spots, beside published results",
        pd.Series(table, name="RMSE").sort_values().rename_axis("tool").to_frame(),
    )


if __name__ == "__main__":
    runs = {run.__name__: run for run in (scores, ablation, small_cohorts, detection, real_data)}
    arguments = parse(__doc__, *runs)
    field, pooled = ({name: prepared(load) for name, load in of.CASES.items()} for of in (field_cases, cases))
    for section in arguments.sections:
        runs[section]()
