"""Tests of differential expression within cell types: planted changes, and real data with shuffled groups.

    python benchmarks/changes.py [planted] [shuffled] [composition] [regions] [speed]

The baseline is the usual linear model, of CPM on the shares and their products with the group.
"""

import time

import anndata as ad
import cases
import field_cases
import numpy as np
import pandas as pd
from common import parse, show
from scipy import sparse, stats
from slides import SLIDES

import scadroit as sa


def planted(pair, types, n, n_cells, seed, fold=3):
    """Mixtures in two groups. In one, 30 genes of each type are raised or lowered in that type alone."""
    reference, cells = pair
    rng, labels = np.random.RandomState(seed), cells.obs["cell_type"].to_numpy(str)
    means = pd.DataFrame({t: np.ravel(cells.X[labels == t].mean(0)) for t in types}, cells.var_names)
    changed, factors, free = set(), np.ones((cells.n_obs, cells.n_vars), "f4"), np.ones(cells.n_vars, bool)
    for t in types:
        genes = rng.choice(
            np.flatnonzero(free & (means[t] > 0.5) & (means[t] < 20) & (means[t] >= means.mean(axis=1))), 30, False
        )
        factors[np.ix_(labels == t, genes)], free[genes] = float(fold) ** np.tile([1, -1], 15), False
        changed |= {(t, gene) for gene in cells.var_names[genes]}
    other = cells.copy()
    other.X = sparse.csr_matrix(cells.X.multiply(factors))
    other.X.data = np.floor(other.X.data + rng.random_sample(other.X.nnz)).astype("f4")
    present = (len(types), len(types)) if n_cells[0] > 100 else (1, 3)
    groups = [x[np.isin(labels, types)] for x in (cells, other)]
    groups = [cases.draw(x, n // 2, n_cells, present, seed=seed + i, keep=0.4) for i, x in enumerate(groups)]
    mix = ad.concat(groups, label="group", keys=["a", "b"], index_unique="-")
    return reference.copy(), ad.AnnData(mix.X, mix.obs[["group"]], mix.var[[]]), changed


ISLET_TYPES = ["alpha", "beta", "ductal", "acinar"]
BLOOD_TYPES = ["B", "Naive CD4 T", "CD14+ Mono", "NK"]
PLANTED = {
    "planted_bulk": lambda: planted(cases.islets(), ISLET_TYPES, 60, (1000, 1000), 41),
    "planted_spots": lambda: planted(cases.islets(), ISLET_TYPES, 2000, (3, 12), 43),
    "blood_bulk": lambda: planted(cases.halves(cases.read("pbmc3k")), BLOOD_TYPES, 60, (1000, 1000), 1),
    "blood_spots": lambda: planted(cases.halves(cases.read("pbmc3k")), BLOOD_TYPES, 2000, (3, 12), 2),
}
# Real mixtures, and the column whose values are the independent units (None if the rows are).
NULL = {
    "null_islets": lambda: (cases.read("baron_pancreas_human"), cases.read("bulk_fadista_islets"), None),
    "null_heart_sections": lambda: (
        field_cases.cells_from("fetal_heart_profiles", 3000, 60),
        cases.read("st_heart_asp"),
        "section",
    ),
}


def baseline(mix):
    shares, second = mix.obsm["proportions"], (mix.obs["group"] == "b").to_numpy()[:, None]
    shares = shares.loc[:, shares.mean() > 0.05].fillna(0)
    cpm = mix.to_df().div(np.ravel(mix.X.sum(1)), axis=0) * 1e6
    cpm = cpm.loc[:, cpm.mean() > 20]
    design = np.hstack([shares * second, shares, 1 - shares.sum(axis=1).to_numpy()[:, None]])
    inverse, free = np.linalg.pinv(design.T @ design), len(design) - design.shape[1]
    effects = inverse @ design.T @ cpm.to_numpy()
    errors = np.sqrt(np.outer(np.diag(inverse), ((cpm.to_numpy() - design @ effects) ** 2).sum(0) / free))
    p = 2 * stats.t.sf(np.abs(effects / errors)[: shares.shape[1]], free)
    index = pd.MultiIndex.from_product([shares.columns, cpm.columns], names=["cell_type", "gene"])
    return pd.DataFrame({"padj": stats.false_discovery_control(p.ravel())}, index).reset_index()


def found(table):
    return set(map(tuple, table.loc[table["padj"] < 0.05, ["cell_type", "gene"]].to_numpy()))


def fitted(reference, mix):
    sa.tl.adroit_reference(reference, groupby="cell_type", sample_key="donor")
    sa.tl.deconvolve(mix, reference)
    return mix


def product(mix, sample_key=None):
    return sa.tl.differential_expression(mix, "~ group", sample_key=sample_key)


def power(load, test=product):
    """The share of changes found in their own type, and the share of findings that are false or in the wrong type."""
    reference, mix, changed = load()
    hits = found(test(fitted(reference, mix)))
    return len(hits & changed) / len(changed), len(hits - changed) / max(len(hits), 1)


def false_findings(load, test=product, repeats=10, seed=0):
    """The number of findings for each random split of the units into two groups."""
    reference, mix, unit = load()
    mix, rng, counts = fitted(reference, mix), np.random.RandomState(seed), []
    units = pd.factorize(mix.obs[unit])[0] if unit else np.arange(mix.n_obs)
    for _ in range(repeats):
        mix.obs["group"] = pd.Categorical(np.array(["a", "b"])[rng.permutation(units.max() + 1)[units] % 2])
        counts.append(len(found(test(mix, unit))))
    return counts


def composition_only(pair, n, n_cells, n_types):
    """Findings between the mixtures with most and least of a type, for each of the three commonest types."""
    mix = fitted(pair[0].copy(), cases.draw(pair[1], n, n_cells, n_types, seed=3, keep=0.4))
    truth, counts = mix.obsm["truth"], []
    for name in truth.mean().nlargest(3).index:
        mix.obs["group"] = np.where(truth[name] > truth[name].median(), "b", "a")
        counts.append(len(found(product(mix))))
    return counts


def smooth_regions(load, repeats=10, seed=0):
    """Findings between random regions of a real slide, which are from a tenth to half as wide as it."""
    mix, rng, counts = fitted(*load()[:2]), np.random.RandomState(seed), []
    places = np.asarray(mix.obsm["spatial"], float)
    for width in np.geomspace(0.1, 0.5, repeats) * np.ptp(places, axis=0).max():
        field = np.cos(places @ rng.normal(0, 1 / width, (2, 50)) + rng.uniform(0, 7, 50)).sum(axis=1)
        mix.obs["group"] = np.where(field > np.quantile(field, rng.uniform(0.5, 0.8)), "b", "a")
        counts.append(len(found(product(mix))))
    return counts


def seconds(n_rows, n_genes, n_types):
    """CPU seconds of the fit and of the test, on simulated bulk samples or, from 500 rows, spots."""
    rng, is_bulk = np.random.default_rng(0), n_rows < 500
    means = rng.lognormal(0, 1, n_genes) * rng.lognormal(0, 1, (n_types, n_genes))
    means *= 2000 / means.sum(axis=1, keepdims=True)
    labels = np.arange(n_types).repeat(50)
    obs = pd.DataFrame({"cell_type": labels.astype(str)}).rename(index=str)
    reference = ad.AnnData(sparse.csr_matrix(rng.poisson(means[labels]), dtype="f4"), obs)
    shares = rng.dirichlet(np.full(n_types, 2 if is_bulk else 0.2), n_rows) * (500 if is_bulk else 1)
    blocks = np.array_split(shares, 1 + n_rows // 2000)
    mix = ad.AnnData(sparse.vstack([sparse.csr_matrix(rng.poisson(block @ means), dtype="f4") for block in blocks]))
    mix.obs["group"] = np.arange(n_rows) % 2 == 0
    sa.tl.adroit_reference(reference, "cell_type")
    times = {}
    for name, step in {"fit": lambda: sa.tl.deconvolve(mix, reference), "test": lambda: product(mix)}.items():
        step()  # compiles
        start = time.process_time()
        step()
        times[name] = time.process_time() - start
    return times | {"ratio": times["test"] / times["fit"]}


SIZES = [
    (60, 2000, 8),
    (60, 20_000, 8),
    (60, 2000, 32),
    (2000, 2000, 8),
    (20_000, 2000, 8),
    (2000, 20_000, 8),
    (2000, 2000, 32),
]

if __name__ == "__main__":
    sections = parse(__doc__, "planted", "shuffled", "composition", "regions", "speed").sections
    for label, test in {"baseline": lambda mix, unit=None: baseline(mix), "scadroit": product}.items():
        for name, load in PLANTED.items() if "planted" in sections else ():
            print(label, name, "found {:.2f}, false {:.2f}".format(*power(load, test)))
        for name, load in NULL.items() if "shuffled" in sections else ():
            print(label, name, false_findings(load, test))
    if "composition" in sections:
        for name, pair in {"islets": cases.islets(), "blood": field_cases.node_and_blood()}.items():
            print("composition", name, "bulk", composition_only(pair, 60, (1000, 1000), (4, 8)))
            print("composition", name, "spots", composition_only(pair, 2000, (3, 12), (1, 4)))
    if "regions" in sections:
        for name in ("olfactory_bulb", "breast_tumour", "human_cortex"):
            print("regions", name, smooth_regions(SLIDES[name]))
    if "speed" in sections:
        index = pd.MultiIndex.from_tuples(SIZES, names=["rows", "genes", "types"])
        show("CPU seconds", pd.DataFrame([seconds(*size) for size in SIZES], index), 2)
