import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import scadroit as sa


def cohort(n=40, seed=0):
    """The share of A falls with `dose`, and C is often absent."""
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(
        {
            "dose": rng.normal(size=n),
            "age": rng.integers(20, 80, n),
            "sex": np.resize(["f", "m"], n),
            "stage": pd.Categorical.from_codes(np.arange(n) % 3, ["early", "middle", "late"], ordered=True),
            "donor": [f"d{i}" for i in range(n)],
        },
        [f"s{i}" for i in range(n)],
    )
    shares = rng.lognormal(0, 0.3, (n, 3))
    shares[:, 0] *= np.exp(-0.5 * obs["dose"])
    shares[::4, 2] = 0
    table = pd.DataFrame(shares / shares.sum(axis=1, keepdims=True), obs.index, ["A", "B", "C"])
    return ad.AnnData(np.zeros((n, 1)), obs, obsm={"proportions": table})


def log_odds(shares):
    return np.log((shares + 0.005) / (1 - shares + 0.005))


def row(table, cell_type, term):
    return table.set_index(["cell_type", "term"]).loc[cell_type, term]


def test_regression_matches_statsmodels():
    bulk = cohort()
    table = sa.tl.associate(bulk, "~ dose + np.log(age) + sex")
    fit = smf.ols("y ~ dose + np.log(age) + sex", bulk.obs.assign(y=log_odds(bulk.obsm["proportions"]["C"]))).fit()
    for term in ["dose", "np.log(age)", "sex[T.m]"]:
        expected = [fit.params[term], *fit.conf_int().loc[term], fit.tvalues[term], fit.pvalues[term]]
        np.testing.assert_allclose(row(table, "C", term)[["effect", "lower", "upper", "statistic", "pvalue"]], expected)
    doses = table[table["term"] == "dose"]
    np.testing.assert_allclose(doses["padj"], stats.false_discovery_control(doses["pvalue"]))
    assert row(table, "A", "dose")["upper"] < 0


def test_centred_log_ratios_use_every_type():
    bulk = cohort()
    logs = np.log(bulk.obsm["proportions"] + 0.005)
    expected = stats.linregress(bulk.obs["dose"], logs["A"] - logs.mean(axis=1), alternative="less")
    found = row(sa.tl.associate(bulk, "A ~ dose", scale="clr", alternative="less"), "A", "dose")
    assert [found["effect"], found["pvalue"]] == pytest.approx([expected.slope, expected.pvalue])


@pytest.mark.parametrize("method", ["regression", "spearman", "jonckheere"])
def test_repeating_a_donor_adds_no_evidence(method):
    bulk = cohort()
    repeated = ad.concat([bulk, bulk[:15], bulk[:5]], index_unique="-")
    pd.testing.assert_frame_equal(
        sa.tl.associate(repeated, "dose", method=method, sample_key="donor"),
        sa.tl.associate(bulk, "dose", method=method),
    )


def test_a_paired_design_gives_the_paired_t_test():
    bulk = cohort()
    bulk.obs["donor"], bulk.obs["after"] = np.arange(40) // 2, np.arange(40) % 2
    values = log_odds(bulk.obsm["proportions"]["B"].to_numpy())
    for formula in ["~ after", "~ after + C(donor)"]:
        table = sa.tl.associate(bulk, formula, sample_key="donor")
        assert row(table, "B", "after")["pvalue"] == pytest.approx(stats.ttest_rel(values[1::2], values[::2]).pvalue)
    assert table.loc[table["term"] != "after", "pvalue"].isna().all()


def test_spots_of_few_donors_keep_the_false_positive_rate():
    rng, donors, n_types = np.random.default_rng(0), np.repeat(np.arange(6), 50), 200
    depth = rng.normal(size=300) + donors
    shares = 0.5 + rng.normal(0, 0.05, (6, n_types))[donors] + rng.normal(0, 0.01, (300, n_types))
    spots = ad.AnnData(obs=pd.DataFrame({"depth": depth, "donor": donors}).rename(index=str))
    spots.obsm["proportions"], spots.obsm["spatial"] = pd.DataFrame(shares, spots.obs_names), np.zeros((300, 2))
    assert (sa.tl.associate(spots, "~ depth", sample_key="donor")["pvalue"] < 0.05).mean() < 0.1
    with pytest.raises(ValueError, match="several slides"):
        sa.tl.associate(spots, "~ depth")


def test_neighbouring_spots_do_not_count_as_independent():
    rng, n_types = np.random.default_rng(0), 300
    places = np.indices((30, 30)).reshape(2, -1).T
    fields = np.cos(places @ rng.normal(0, 0.2, (2, n_types)) + rng.uniform(0, 7, n_types))
    inside = np.cos(places @ rng.normal(0, 0.2, (2, 20)) + rng.uniform(0, 7, 20)).sum(axis=1) > 0
    fields[:, 0] += 8 * inside
    spots = ad.AnnData(obs=pd.DataFrame({"inside": inside}).rename(index=str), obsm={"spatial": places})
    spots.obsm["proportions"] = pd.DataFrame(0.3 + 0.02 * fields, spots.obs_names)
    found = sa.tl.associate(spots, "~ inside")["pvalue"] < 0.01
    assert found[0]
    assert found.mean() < 0.05
    del spots.obsm["spatial"]
    assert (sa.tl.associate(spots, "~ inside")["pvalue"] < 0.01).mean() > 0.5


def test_rank_tests_match_their_definitions():
    bulk = cohort()
    shares, stages = bulk.obsm["proportions"], bulk.obs["stage"].cat.codes.to_numpy()
    found = row(sa.tl.associate(bulk, "~ dose", method="spearman", alternative="less"), "A", "dose")
    expected = stats.spearmanr(bulk.obs["dose"], shares["A"], alternative="less")
    assert [found["effect"], found["pvalue"]] == pytest.approx(list(expected))

    table = sa.tl.associate(bulk, "stage", method="jonckheere", alternative="greater")
    counts = {
        name: np.sum((stages[:, None] < stages) * (np.sign(values - values[:, None]) + 1) / 2)
        for name, values in zip(shares, shares.to_numpy().T, strict=True)
    }
    assert table["statistic"].tolist() == list(counts.values())
    sizes = np.bincount(stages)
    mean, variance = (40**2 - sum(sizes**2)) / 4, (40**2 * 83 - sum(sizes**2 * (2 * sizes + 3))) / 72
    assert row(table, "A", "stage")["pvalue"] == pytest.approx(stats.norm.sf(counts["A"], mean, np.sqrt(variance)))


def test_incomplete_rows_and_constant_types_are_left_out():
    bulk = cohort()
    bulk.obsm["proportions"]["D"] = 0.0
    expected = sa.tl.associate(bulk[2:], "~ age", cell_types=["A", "B", "C"])
    bulk.obsm["proportions"].iloc[0] = np.nan
    bulk.obs["age"] = bulk.obs["age"].astype("Int64").mask(bulk.obs_names == "s1")
    table = sa.tl.associate(bulk, "~ age")
    pd.testing.assert_frame_equal(table[:3], expected)
    assert np.isnan(row(table, "D", "age")["padj"])


def test_covariates_of_a_mudata_and_names_with_spaces():
    bulk = cohort()
    expected = sa.tl.associate(bulk, "~ dose")["pvalue"]
    mdata = md.MuData({"bulk": bulk})
    mdata.obs["dose (mg)"] = bulk.obs["dose"]
    bulk.obs["dose"] = np.nan  # a column that is only part of the name must drop no rows
    for formula in ["dose (mg)", "~ Q('dose (mg)')"]:
        pd.testing.assert_series_equal(sa.tl.associate(mdata, formula)["pvalue"], expected)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("~ dosis", {}, "are 'dose'"),
        ("~ dosis", {"method": "spearman"}, "from 'dose'"),
        ("~ 1", {}, "no covariate"),
        ("~ donor", {}, "too few"),
        ("~ dose", {"sample_key": "sex"}, "2 donors are too few"),
        ("~ dose + I(2 * dose)", {}, "cannot be told apart"),
        ("~ dose + age", {"method": "spearman"}, "cannot adjust"),
        ("~ donor", {"method": "jonckheere"}, "no order"),
        ("~ dose", {"method": "spearman", "sample_key": "stage"}, "varies within"),
        ("~ dose", {"scale": "log"}, "unknown"),
    ],
)
def test_untestable_requests_are_refused(formula, arguments, message):
    with pytest.raises(ValueError, match=message):
        sa.tl.associate(cohort(), formula, **arguments)
