import anndata as ad
import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import scadroit as sa
from scadroit._changes.attribution import _ALL, _ONE, _PRIOR_VARIANCE, _TWO, attribute
from scadroit._changes.moderation import moderate
from scadroit._changes.pools import Pools
from scadroit._changes.regression import hidden_factors

MARKER, SHARED = "G25", toy.profiles().iloc[:, 60:].min().idxmax()
PLANTED = {("B", MARKER), ("B", SHARED)}


def mixed(cells, shares, dose=0.0, n_cells=500, noise=0.1, seed=0, **obs):
    """Rows in which type B has two genes at `2**dose` times their level."""
    rng, means = np.random.default_rng(seed), toy.profiles()
    change = means.loc["B"].where(means.columns.isin([MARKER, SHARED]), 0).to_numpy()
    rates = shares @ means.to_numpy() + np.outer(shares[:, 1] * (2.0**dose - 1), change)
    counts = rng.poisson(n_cells * rates * rng.lognormal(0, noise, rates.shape)).astype(np.float32)
    data = ad.AnnData(counts, pd.DataFrame(obs, range(len(counts))).rename(index=str), means.T[[]])
    sa.tl.deconvolve(data, cells)
    return data


def random_shares(n, weights=(2, 2, 2), seed=1):
    return np.random.default_rng(seed).dirichlet(weights, n)


def found(table):
    return set(map(tuple, table.loc[table["padj"] < 0.05, ["cell_type", "gene"]].to_numpy()))


@pytest.fixture
def cohort(cells):
    ill = np.arange(40) >= 25
    return mixed(cells, random_shares(40), 1.5 * ill, ill=ill)


def test_a_change_is_found_in_its_type_at_its_size(cohort):
    before = toy.snapshot(cohort)
    table = sa.tl.differential_expression(cohort, "~ ill")
    assert found(table) == PLANTED
    np.testing.assert_allclose(table["log2_fold_change"][:2], 1.5, atol=0.3)
    assert set(table.nlargest(2, "stat")["gene"]) == {MARKER, SHARED}
    assert not table["type_unknown"].any()
    assert toy.snapshot(cohort) == before
    only = sa.tl.differential_expression(md.MuData({"bulk": cohort}), "A ~ ill")
    np.testing.assert_allclose(only["padj"], table.query("cell_type == 'A'")["padj"])


def test_a_number_gives_the_change_for_one_unit_and_its_confounder_gives_none(cells):
    dose = np.linspace(0, 15, 60)
    age = dose + np.random.default_rng(0).normal(0, 4, 60)
    data = mixed(cells, random_shares(60), dose / 10, amount=dose, age=age)
    table = sa.tl.differential_expression(data, "~ age + amount")
    of_amount = table.query("term == 'amount'")
    assert found(of_amount) == PLANTED
    np.testing.assert_allclose(of_amount["log2_fold_change"][:2], 0.1, atol=0.025)
    assert not found(table.query("term == 'age'"))


def test_each_group_is_compared_with_the_first_and_many_donors_are_adjusted_for(cells):
    arm = np.arange(60) % 3
    data = mixed(cells, random_shares(60), arm, arm=np.array(list("abc"))[arm], donor=(np.arange(60) // 3).astype(str))
    table = sa.tl.differential_expression(data, "~ arm + donor")
    folds = table.query("gene == @MARKER and cell_type == 'B'").set_index("term")["log2_fold_change"]
    assert folds.to_dict() == pytest.approx({"arm[T.b]": 1, "arm[T.c]": 2}, abs=0.35)


@pytest.mark.parametrize(("n_rows", "n_cells"), [(20, 500), (600, 1)])
def test_composition_alone_is_no_finding(cells, n_rows, n_cells):
    shares = np.vstack([random_shares(n_rows, (6, 1, 2)), random_shares(n_rows, (1, 6, 2))])
    data = mixed(cells, shares, n_cells=n_cells, group=np.arange(2 * n_rows) < n_rows)
    assert sa.tl.differential_expression(data, "~ group")["gene_padj"].min() > 0.05


def test_without_variation_in_composition_the_type_is_unknown(cells):
    ill = np.arange(12) % 2 == 1
    data = mixed(cells, np.tile([0.6, 0.39, 0.01], (12, 1)), 0.7 * ill, noise=0.02, ill=ill)
    with pytest.warns(UserWarning, match="too (rare|constant) to test"):
        table = sa.tl.differential_expression(data, "~ ill")
    assert table.attrs["untested"]["C"] == "too rare"
    assert table.attrs["untested"]["A"] == "too constant"
    assert table.query("gene == @SHARED")["type_unknown"].all()
    assert set(table.query("gene_padj < 0.01")["gene"]) == {MARKER, SHARED}


def test_donors_are_the_replicates(cells):
    donor = np.arange(600) // 100
    data = mixed(cells, random_shares(600, (0.5,) * 3), 2 * (donor < 3), 3, ill=donor < 3, donor=donor)
    rng = np.random.default_rng(0)
    data.X = rng.poisson(data.X * rng.lognormal(0, 0.15, (6, toy.N_GENES))[donor]).astype(np.float32)
    assert found(sa.tl.differential_expression(data, "~ ill", sample_key="donor")) == PLANTED
    assert len(found(sa.tl.differential_expression(data, "~ ill"))) > 20


def test_smooth_variation_on_a_slide_is_no_finding(cells):
    places, rng = np.indices((25, 25)).reshape(2, -1).T, np.random.default_rng(0)
    fields = np.cos(places @ rng.normal(0, 0.15, (2, toy.N_GENES)) + rng.uniform(0, 7, toy.N_GENES))
    inside = places @ [1, 0.4] > 20
    data = mixed(cells, random_shares(625, (0.5,) * 3), 2 * inside, 3, inside=inside)
    data.X = rng.poisson(data.X * np.exp(0.15 * fields)).astype(np.float32)
    assert sa.tl.differential_expression(data, "~ inside").query("gene_padj < 0.05")["gene"].nunique() > 20
    data.obsm["spatial"] = places
    table = sa.tl.differential_expression(data, "~ inside")
    assert found(table) >= PLANTED
    assert table.query("gene_padj < 0.05")["gene"].nunique() <= 4

    data.obs["slide"] = np.where(inside, "x", "y")
    with pytest.raises(ValueError, match="no replicates"):
        sa.tl.differential_expression(data, "~ inside", sample_key="slide")


@pytest.mark.parametrize(
    ("formula", "message"), [("~ 0 + ill", "no baseline"), ("~ il", "'ill'"), ("Z ~ ill", "unknown cell types")]
)
def test_bad_formulas_are_refused(cohort, formula, message):
    with pytest.raises(ValueError, match=message):
        sa.tl.differential_expression(cohort, formula)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 4))
def test_attribution_equals_a_sum_over_all_explanations(seed, n):
    rng = np.random.default_rng(seed)
    root, scores = rng.normal(size=(n, 6)), rng.normal(0, 4, n)
    information, types = root @ root.T, set(range(n))

    def evidence(changed):
        prior = np.diag([_PRIOR_VARIANCE * (k in changed) for k in range(n)])
        return stats.multivariate_normal(cov=information + information @ prior @ information).pdf(scores)

    few = [({a}, _ONE / n) for a in types] + [({a, b}, 2 * _TWO / (n * (n - 1))) for a in types for b in range(a)]
    doubts = attribute(scores[None], information[None])[0][0]
    for k in types:
        weights = [
            (k in one, prior * evidence(one)) for one, prior in [*few, (types, _ALL / 2), (types - {k}, _ALL / 2)]
        ]
        expected = sum(weight for has, weight in weights if not has) / sum(weight for _, weight in weights)
        assert doubts[k] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("follows_groups", [False, True])
def test_a_shared_pattern_is_adjusted_for_unless_it_follows_the_groups(follows_groups):
    rng, group, ones = np.random.default_rng(0), np.arange(40) % 2, np.ones(40)
    pattern = rng.normal(size=40) + 2 * group * follows_groups
    residuals = 1e-4 * (np.outer(rng.normal(size=1000), pattern - pattern.mean()) + rng.normal(size=(1000, 40)))
    pools = Pools(1e-3 + residuals, ones[:, None], group[:, None], 1e7 * ones, ones, np.arange(40), np.empty((40, 0)))
    factors = hidden_factors(pools, np.full((1000, 1), 1e-3), residuals)
    assert [abs(np.corrcoef(factor, pattern)[0, 1]) > 0.95 for factor in factors.T] == [True] * (not follows_groups)


def test_moderated_variances_give_uniform_p_values():
    rng, n = np.random.default_rng(0), 20_000
    levels = rng.normal(size=n)
    truth = np.exp(levels) * 6 / rng.chisquare(6, n)
    variances, degrees = moderate(truth * rng.chisquare(3, n) / 3, np.full(n, 3.0), levels)
    pvalues = 2 * stats.t.sf(np.abs(rng.normal(0, np.sqrt(truth / variances))), degrees)
    assert np.median(degrees) == pytest.approx(9, abs=1)
    assert (pvalues < 0.01).mean() == pytest.approx(0.01, abs=0.003)


def test_the_volcano_marks_and_names_the_findings(cohort):
    table = sa.tl.differential_expression(cohort, "~ ill")
    panels = sa.pl.volcano(table, "ill", show=False)
    assert [panel.get_title() for panel in panels] == list(toy.TYPES)
    points = np.column_stack([table["log2_fold_change"], -np.log10(table["pvalue"])])[1::-1]
    np.testing.assert_allclose(panels[1].collections[1].get_offsets(), points)
    assert {table["gene"][0], "0 down, 2 up"} <= {text.get_text() for text in panels[1].texts}
    with pytest.raises(ValueError, match="no single term"):
        sa.pl.volcano(table, "age")
    plt.close("all")
