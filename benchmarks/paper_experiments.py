"""Repeat the experiments of the AdRoit paper on public data, with every method.

python benchmarks/paper_experiments.py [--data FOLDER] [--write]
"""

import re
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from common import parse

import scadroit as sa
from scadroit._methods import METHODS

PAGE = Path(__file__).parents[1] / "docs/paper_experiments.md"
SCORES = {"mae": "MAE", "rmse": "RMSE", "pearson": "Pearson", "spearman": "Spearman"}
DETECTION = {"auc": "AUC", "detection_rate": "Detected", "false_positive_rate": "False positives"}

ENDOCRINE = ["alpha", "beta", "delta", "gamma"]
MYELOID = ["CD14+ Mono", "FCGR3A+ Mono", "DC"]
T_CELLS = ["Naive CD4 T", "Memory CD4 T", "CD8 T"]
SCHEMES = [[1 / 3, 1 / 3, 1 / 3], [0.1, 0.45, 0.45], [0.1, 0.3, 0.6]]
# As in the paper, each rare type (the first of a set) is mixed once with its relatives and once with other types.
RELATIVES = {
    "cortex": [
        ["Pvalb Calb1_1", "Pvalb Reln", "Pvalb Il1rapl2"],
        ["Sst Myh8_2", "Sst Myh8_4", "Sst Crhr2_2"],
        ["L5 IT S100b", "L5 IT Rspo1_1", "L5 IT Rspo2_1"],
    ],
    "islets": [["delta", "alpha", "beta"], ["gamma", "alpha", "beta"], ["beta", "alpha", "delta"]],
}
OTHERS = {"cortex": ["Lamp5 Slc35d3", "Astro Aqp4", "Endo_1"], "islets": ["acinar", "ductal", "endothelial"]}


def reference(cells, mask=None):
    sample_key = "donor" if "donor" in cells.obs else None
    sa.tl.adroit_reference(cells, "cell_type", sample_key=sample_key, mask_obs=mask)
    return sa.get.reference(cells)


def split(cells, hold_out):
    """A reference and the cells to mix: all of them for both, or else every other cell of each type."""
    if not hold_out:
        return reference(cells), cells
    first = (cells.obs.groupby("cell_type").cumcount() % 2 == 0).to_numpy()
    return reference(cells, first), cells[~first].copy()


def applied(mixed):
    return [method for method in METHODS if method in mixed.obsm]


def fit_all(mixed, profiles):
    """Store each method's estimates under its name, and give the mixtures without their genes."""
    for method in METHODS:
        try:
            sa.tl.deconvolve(mixed, profiles, method=method, key_added=method)
        except sa.tl.NotApplicableError:
            continue
    return ad.AnnData(obs=mixed.obs, obsm=dict(mixed.obsm))


def join(parts):
    """Concatenate, keeping the methods that applied to every part. A type that a part lacks is 0 there."""
    joined = ad.concat(parts, index_unique="-")
    for key in joined.obsm.keys() - {"spatial"}:
        joined.obsm[key] = pd.concat([part.obsm[key] for part in parts]).fillna(0).set_axis(joined.obs_names)
    return joined


def scores(mixed, columns):
    table = pd.DataFrame({method: sa.metrics.evaluate(mixed, key=method) for method in applied(mixed)}).T
    return table[list(columns)].rename(columns=columns)


def whole_types(cells, n_types, n_samples, rng):
    """Samples that each pool all cells of some randomly chosen types."""
    labels = cells.obs["cell_type"]
    cells = ad.AnnData(cells.X, cells.obs.assign(pool="all"), cells.var[[]])
    masks = [labels.isin(rng.choice(labels.unique(), n_types, replace=False)) for _ in range(n_samples)]
    return join([sa.sim.pseudobulk(cells, "cell_type", sample_key="pool", mask_obs=mask) for mask in masks])


def leave_one_donor_out(cells):
    bulk, donors = sa.sim.pseudobulk(cells, "cell_type", sample_key="donor"), cells.obs["donor"]
    parts = [fit_all(bulk.copy(), reference(cells, donors != donor))[[donor]] for donor in donors.unique()]
    return scores(join(parts), SCORES)


def look_alikes(cells, types, hold_out):
    profiles, others = split(cells, hold_out)
    cohorts = [
        sa.sim.pseudobulk(others, "cell_type", proportions=pd.Series(scheme, types), n_samples=100, rng=seed)
        for seed, scheme in enumerate(SCHEMES)
    ]
    mixed = join([fit_all(bulk, profiles) for bulk in cohorts])
    rows = {
        method: {
            "MAE of the three": sa.metrics.evaluate(mixed, key=method, by="cell_type").loc[types, "mae"].mean(),
            "Share given to absent types": mixed.obsm[method].drop(columns=types).sum(axis=1).mean(),
        }
        for method in applied(mixed)
    }
    return pd.DataFrame(rows).T


def six_of_twelve(cells, hold_out):
    rng, donors, parts = np.random.default_rng(0), cells.obs["donor"], []
    for donor in donors.unique():
        profiles = reference(cells, donors != donor if hold_out else None)
        parts.append(fit_all(whole_types(cells[donors == donor].copy(), 6, 25, rng), profiles))
    return scores(join(parts), DETECTION | {"rmse": "RMSE"})


def thirty_of_forty_four(cells, hold_out):
    profiles, others = split(cells, hold_out)
    mixed = fit_all(whole_types(others, 30, 100, np.random.default_rng(0)), profiles)
    return scores(mixed, DETECTION | {"rmse": "RMSE", "pearson": "Pearson"})


def rare_type(cells, tissue, hold_out):
    profiles, others = split(cells, hold_out)
    sets = RELATIVES[tissue] + [[types[0], *OTHERS[tissue]] for types in RELATIVES[tissue]]
    percent, rates = np.repeat(np.arange(11), 100), []
    for seed, (rare, *common) in enumerate(sets):
        shares = pd.DataFrame({rare: percent} | dict.fromkeys(common, (100 - percent) / len(common)))
        mixed = fit_all(sa.sim.spots(others, "cell_type", scheme="weighted", proportions=shares, rng=seed), profiles)
        detected = pd.DataFrame({method: mixed.obsm[method][rare] > 0.005 for method in applied(mixed)})
        rates.append(detected.groupby(percent).mean())
    by_percent = pd.concat(rates).groupby(level=0)
    table = by_percent.mean().loc[[0, 1, 2, 3, 5, 7, 10]].rename(index="{}%".format).T
    return table.assign(**{"Worst set at 5%": by_percent.min().loc[5]})


def beta_cells(cells, bulk):
    fitted, rows = fit_all(bulk, reference(cells)), {}
    for method in applied(fitted):
        line = sa.tl.associate(fitted, "beta ~ hba1c", scale="linear", key=method).iloc[0]
        ranks = sa.tl.associate(fitted, "beta ~ hba1c", method="spearman", alternative="less", key=method).iloc[0]
        rows[method] = {
            "Median share": fitted.obsm[method]["beta"].median(),
            "Slope": line["effect"],
            "p, two-sided": f"{line['pvalue']:.1e}",
            "Spearman": ranks["effect"],
            "p, one-sided": f"{ranks['pvalue']:.1e}",
        }
    return pd.DataFrame.from_dict(rows, "index")


def experiments(folder):
    islets, blood, cortex, bulk = (
        ad.read_h5ad(folder / f"{name}.h5ad")
        for name in ("baron_pancreas_human", "pbmc3k", "allen_mop_ref", "bulk_fadista_islets")
    )
    endocrine = islets[islets.obs["cell_type"].isin(ENDOCRINE)].copy()
    twelve = islets[islets.obs.groupby("cell_type")["donor"].transform("nunique") > 1].copy()
    yield "four types", {"held out": leave_one_donor_out(endocrine)}
    yield "twelve types", {"held out": leave_one_donor_out(twelve)}
    for name, run in {
        "myeloid": partial(look_alikes, blood, MYELOID),
        "T cells": partial(look_alikes, blood, T_CELLS),
        "6 of 12": partial(six_of_twelve, twelve),
        "30 of 44": partial(thirty_of_forty_four, cortex),
        "rare in islets": partial(rare_type, islets, "islets"),
        "rare in cortex": partial(rare_type, cortex, "cortex"),
    }.items():
        yield name, {"same": run(hold_out=False), "held out": run(hold_out=True)}
    yield "HbA1c", {"real bulk": beta_cells(endocrine, bulk)}


def markdown(tables):
    """One table from those of each way to choose the cells, and a line for the methods that did not apply."""
    table = pd.concat(tables).map(lambda value: value if isinstance(value, str) else f"{value:.3f}")
    rows = [["Cells", "Method", *table.columns], ["---", "---", *["---:"] * table.shape[1]]]
    rows += [[cells, f"`{method}`", *row] for (cells, method), row in table.iterrows()]
    lines = [f"| {' | '.join(row[len(tables) == 1 :])} |" for row in rows]
    if missing := [f"`{method}`" for method in METHODS if method not in table.index.get_level_values(1)]:
        lines += ["", f"Not applicable: {', '.join(missing)}."]
    return "\n".join(lines)


if __name__ == "__main__":
    arguments = parse(__doc__, write={"action": "store_true", "help": f"replace the tables in docs/{PAGE.name}"})
    for name, table in experiments(arguments.data):
        print(f"{name}\n\n{markdown(table)}\n", flush=True)
        if arguments.write:
            start, end = f"<!-- table: {name} -->", "<!-- end of table -->"
            page, n_found = re.subn(
                f"{start}.*?{end}", f"{start}\n\n{markdown(table)}\n\n{end}", PAGE.read_text("utf-8"), flags=re.DOTALL
            )
            if not n_found:
                raise SystemExit(f"{PAGE.name} has no place marked {start}")
            PAGE.write_text(page, "utf-8")
