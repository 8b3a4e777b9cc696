"""Inputs as users really build them, on which a result could be wrong, or data lost, without an error.

    python benchmarks/faults.py [NAME ...]

Each check takes a clean case and a random generator, and returns whether the right behaviour holds, and its figure.
Each stands for a kind of fault: other tissues, seeds and forms of the same kind must hold too.
"""

import sys
import warnings
from contextlib import suppress

import anndata as ad
import cases
import numpy as np
import pandas as pd
from common import parse
from scipy import sparse

import scadroit as sa

CHECKS = {}


def check(*case_names):
    def register(function):
        CHECKS[function.__name__] = function, case_names
        return function

    return register


def dense(data):
    return data.to_df().to_numpy(float, copy=True)


def with_values(data, values):
    data = data.copy()
    data.X = sparse.csr_matrix(values, dtype="float32")
    return data


def shares(cells, mix, sample_key="donor", **options):
    cells = sa.tl.adroit_reference(cells, "cell_type", sample_key=sample_key, copy=True)
    return sa.tl.deconvolve(mix, cells, copy=True, **options).obsm["proportions"]


def as_good(estimate, cells, mix, allowed=1.25, clean=None):
    before, after = cases.rmse(shares(cells, mix) if clean is None else clean, mix), cases.rmse(estimate, mix)
    return after <= allowed * before, f"error {after:.3f}, clean {before:.3f}"


def good_or_refused(job, cells, mix, allowed=1.25):
    try:
        return as_good(job(), cells, mix, allowed)
    except ValueError as error:
        return True, f"refused: {str(error)[:80]}"


def commonest(mix, cells):
    return mix.obsm["truth"].reindex(columns=cells.obs["cell_type"].cat.categories).mean().idxmax()


# References put together from several sources


@check("bulk_islets_donors", "real_pbmc_monaco")
def a_few_deep_cells(cells, mix, rng):
    """An atlas in which 5% of the cells are plate-based reads."""
    values, deep = dense(cells), rng.random(cells.n_obs) < 0.05
    values[deep] = np.rint(
        values[deep] / values[deep].sum(1, keepdims=True) * 1e6 * rng.lognormal(0, 0.3, (deep.sum(), 1))
    )
    return as_good(shares(with_values(cells, values), mix), cells, mix)


@check("real_pbmc_monaco", "real_blood_newman")
def reads_for_molecules(cells, mix, rng):
    return as_good(shares(with_values(cells, dense(cells) * 100), mix), cells, mix, 1.1)


@check("bulk_islets_donors")
def one_donor_on_another_platform(cells, mix, rng):
    values, other = dense(cells), (cells.obs["donor"] == cells.obs["donor"].iloc[-1]).to_numpy()
    values[other] = rng.poisson(values[other] * 100 * rng.lognormal(0, 0.7, cells.n_vars))
    return as_good(shares(with_values(cells, values), mix), cells, mix, 1.5)


@check("bulk_islets_donors")
def a_type_from_its_own_run(cells, mix, rng):
    """Its RNA per cell cannot be compared with the other types'."""
    values, own = dense(cells), (cells.obs["cell_type"] == commonest(mix, cells)).to_numpy()
    values[own] = rng.poisson(values[own] * 8)
    merged = with_values(cells, values)
    merged.obs["donor"] = np.where(own, "sorted", merged.obs["donor"].astype(str))
    return as_good(shares(merged, mix), cells, mix, 1.5)


@check("bulk_islets_donors", "spots_islets_donors")
def outer_joined_reference(cells, mix, rng):
    """One donor's table did not list 40% of the genes, which the join filled with zeros."""
    values, unlisted = dense(cells), rng.random(cells.n_vars) < 0.4
    values[np.ix_((cells.obs["donor"] == cells.obs["donor"].iloc[0]).to_numpy(), unlisted)] = 0
    return as_good(shares(with_values(cells, values), mix), cells, mix, clean=shares(cells[:, ~unlisted].copy(), mix))


@check("bulk_islets_donors", "real_pbmc_monaco")
def a_cluster_of_empty_droplets(cells, mix, rng):
    soup = dense(cells).sum(0)
    obs = pd.DataFrame(
        {"cell_type": "cluster 17", "donor": rng.choice(cells.obs["donor"], 100)}, [f"d{i}" for i in range(100)]
    )
    drops = ad.AnnData(
        sparse.csr_matrix(rng.poisson(soup / soup.sum() * 250, (100, cells.n_vars)), dtype="f4"), obs, cells.var
    )
    taken = shares(ad.concat([cells, drops]), mix).get("cluster 17", pd.Series([0.0])).mean()
    return taken < 0.02, f"it takes {taken:.3f} on average"


@check("bulk_islets_donors")
def rounded_normalised_reference(cells, mix, rng):
    values = dense(cells)
    rounded = with_values(cells, np.rint(values / values.sum(1, keepdims=True) * 1e4))
    return good_or_refused(lambda: shares(rounded, mix), cells, mix)


@check("bulk_islets_donors")
def signature_table(cells, mix, rng):
    """Exact mixtures of a table of genes by types that lists markers only, as LM22 does."""
    table = cells.to_df().groupby(cells.obs["cell_type"], observed=True).sum().T
    table = table.loc[:, table.sum() > 5e4] / table.sum() * 1e6
    table = table.dropna(axis=1).rename(columns=str)
    markers = pd.unique(
        np.concatenate([(table[t] / (table.drop(columns=t).max(axis=1) + 50)).nlargest(50).index for t in table])
    )
    truth = rng.dirichlet(np.full(table.shape[1], 3), 20)
    exact = ad.AnnData(pd.DataFrame(truth @ table.T.to_numpy(), [f"m{i}" for i in range(20)], table.index))
    sa.tl.deconvolve(exact, table.loc[markers], fractions="rna")
    error = np.sqrt(np.mean((exact.obsm["proportions"][table.columns].to_numpy() - truth) ** 2))
    return error < 0.005, f"error {error:.4f}"


# Cohorts that are not all alike


@check("real_pbmc_monaco", "spots_islets_donors")
def one_foreign_row(cells, mix, rng):
    other = (
        cases.read("bulk_fadista_islets")[:1]
        .to_df()
        .T.groupby(level=0)
        .sum()
        .T.reindex(columns=mix.var_names, fill_value=0)
    )
    other = other.to_numpy() * (1e6 / other.to_numpy().sum() if mix.n_obs < 100 else 1)
    both = ad.AnnData(sparse.csr_matrix(np.vstack([dense(mix), other]), dtype="f4"), var=mix.var[[]])
    shift = np.abs(shares(cells, both)[:-1].mean() - shares(cells, mix).mean()).max()
    return shift < 0.015, f"a type's mean in the other rows moves by {shift:.3f}"


@check("spots_pbmc")
def two_slides_without_library_key(cells, mix, rng):
    """Joined as Scanpy and Squidpy join them, so that the object itself says which rows belong to which."""
    values = dense(mix)
    values[::2] = rng.poisson(values[::2] * rng.lognormal(0, 0.7, mix.n_vars))
    both = with_values(mix, values)
    both.obs["slide"] = pd.Categorical(np.where(np.arange(mix.n_obs) % 2, "A1", "B1"))
    both.uns["spatial"], both.obsm["spatial"] = {"A1": {}, "B1": {}}, rng.random((mix.n_obs, 2))
    found = shares(cells, both)
    gap = (found[::2].mean() - found[1::2].mean()).abs().max()
    return gap < 0.08, f"false difference between the slides {gap:.3f}"


# Values and names that cannot be right


@check("bulk_islets_donors", "spots_pbmc")
def rounded_logs(cells, mix, rng):
    return good_or_refused(lambda: shares(cells, with_values(mix, np.rint(np.log1p(dense(mix))))), cells, mix)


@check("bulk_islets_donors")
def square_roots(cells, mix, rng):
    return good_or_refused(lambda: shares(cells, with_values(mix, np.sqrt(dense(mix)))), cells, mix)


@check("bulk_islets_donors", "spots_pbmc")
def a_floor_under_every_gene(cells, mix, rng):
    """An array's background, or a pseudocount."""
    values = dense(mix)
    floor = np.maximum(np.rint(60 * values.sum(1, keepdims=True) / 1e6), 1)
    return good_or_refused(lambda: shares(cells, with_values(mix, values + floor)), cells, mix, 1.5)


def refused(job):
    try:
        top = job().mean().sort_values()
    except ValueError as error:
        return True, f"refused: {str(error)[:80]}"
    return False, f"answers {top.iloc[-1]:.2f} {top.index[-1]}"


@check("real_pbmc_monaco")
def reference_of_another_tissue(cells, mix, rng):
    return refused(lambda: shares(cells, cases.read("bulk_fadista_islets")))


@check("bulk_islets_donors")
def names_one_row_off(cells, mix, rng):
    mix = mix.copy()
    mix.var_names = np.roll(mix.var_names, 1)
    return refused(lambda: shares(cells, mix))


@check("bulk_pbmc_donors")
def entrez_ids_beside_gene_lengths(cells, mix, rng):
    """CELLxGENE stores lengths as categories. They are no identifiers."""
    cells, mix = cells.copy(), mix.copy()
    cells.var["feature_length"] = pd.Categorical(rng.choice(np.arange(300, 3000), cells.n_vars, False))
    mix.var_names = rng.choice(np.arange(1, 3000), mix.n_vars, False).astype(str)
    return refused(lambda: shares(cells, mix))


# Stale state, and lost data


@check("bulk_islets_donors")
def labels_corrected_after_the_reference(cells, mix, rng):
    cells = sa.tl.adroit_reference(cells, "cell_type", sample_key="donor", copy=True)
    first, second = mix.obsm["truth"].mean().nlargest(2).index
    before = sa.tl.deconvolve(mix, cells, copy=True).obsm["proportions"]
    cells.obs["cell_type"] = cells.obs["cell_type"].cat.rename_categories({first: second, second: first})
    try:
        after = sa.tl.deconvolve(mix, cells, copy=True).obsm["proportions"]
    except ValueError as error:
        return True, f"refused: {str(error)[:80]}"
    return np.allclose(after[first], before[second], atol=0.01), "answers; right only with the new labels"


@check("bulk_islets_donors")
def a_key_that_the_user_holds(cells, mix, rng):
    mix, truth = mix.copy(), mix.obsm["truth"].copy()
    with suppress(ValueError):
        sa.tl.deconvolve(mix, sa.tl.adroit_reference(cells, "cell_type", copy=True), key_added="truth")
    return mix.obsm["truth"].equals(truth), "obsm['truth'] must survive"


@check("bulk_islets_donors")
def calibrating_joined_results(cells, mix, rng):
    cells = sa.tl.adroit_reference(cells, "cell_type", sample_key="donor", copy=True)
    one, two = (sa.tl.deconvolve(part.copy(), cells, copy=True) for part in (mix[:6], mix[6:]))
    sa.tl.calibrate(one, one.obsm["truth"][:3])
    both = ad.concat([one, two], join="outer", merge="same", uns_merge="same")
    with suppress(ValueError):
        sa.tl.calibrate(both, both.obsm["truth"][:3])
    lost = both.obsm["proportions"].isna().all(axis=1).sum()
    return lost == 0, f"{lost} of {both.n_obs} estimates lost"


def run(function, load, seed=0):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*load(), np.random.default_rng(seed))
        except Exception as error:  # noqa: BLE001, as a crash is one more way to fail
            return False, f"{type(error).__name__}: {str(error)[:80]}"


if __name__ == "__main__":
    failed = 0
    for name in parse(__doc__, *CHECKS).sections:
        function, case_names = CHECKS[name]
        for case_name in case_names:
            holds, figure = run(function, cases.CASES[case_name])
            failed += not holds
            print("holds" if holds else "FAILS", name, f"({case_name}):", figure, flush=True)
    print(f"{failed} fail")
    sys.exit(failed > 0)
