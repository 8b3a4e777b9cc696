import figures
import numpy as np
import pandas as pd
import pytest
import toy
from figures import PRIMARIES, closed  # noqa: F401

import scadroit as sa

SHARES = np.array([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8], [0.7, 0.3, 0.0], [0.2, 0.6, 0.2]])


@pytest.fixture
def samples():
    adata = figures.slide(np.zeros((4, 2)), SHARES)
    del adata.obsm["spatial"]
    adata.obs["arm"] = pd.Categorical(["x", "y", "x", "y"], ["y", "unused", "x"])
    adata.obs["age"] = [60, 50, 40, 30]
    adata.obsm["truth"] = pd.DataFrame(SHARES[::-1], adata.obs_names, list("ABC"))[["C", "A", "B"]]
    return adata


def add_intervals(adata):
    adata.obsm["proportions_lower"] = adata.obsm["proportions"] * 0.5
    adata.obsm["proportions_upper"] = adata.obsm["proportions"] + 0.1


def bar_shares(ax):
    heights = (np.arange(200) + 0.5) / 200
    seen = figures.colors_at(ax, [(x, y) for x in ax.get_xticks() for y in heights]).argmax(axis=1).reshape(-1, 200)
    return (seen[:, :, None] == np.arange(3)).mean(axis=1)


def ticks(ax):
    return [text.get_text() for text in ax.get_xticklabels()]


def notes(ax):
    return " ".join(text.get_text() for text in ax.texts)


def test_bars_are_grouped_sorted_and_as_high_as_the_shares(samples):
    ax = sa.pl.composition(samples, "arm", sort_by="age", palette=PRIMARIES, show=False)
    assert ticks(ax) == ["spot3 (30)", "spot1 (50)", "spot2 (40)", "spot0 (60)"]
    assert ticks(ax.child_axes[0]) == ["y", "x"]
    np.testing.assert_allclose(bar_shares(ax), SHARES[[3, 1, 2, 0]], atol=0.011)
    assert ticks(sa.pl.composition(samples, sort_by="A", show=False)) == ["spot1", "spot3", "spot0", "spot2"]


def test_group_means_skip_rows_without_an_estimate(samples):
    samples.obsm["proportions"].iloc[0] = np.nan
    ax = sa.pl.composition(samples, "arm", average=True, palette=PRIMARIES, show=False)
    np.testing.assert_allclose(bar_shares(ax), [[0.15, 0.35, 0.5], SHARES[2]], atol=0.011)


def test_thousands_of_bars_are_pooled_and_the_figure_says_so():
    ax = sa.pl.composition(figures.slide(figures.grid(50), [0.5, 0.3, 0.2]), show=False)
    assert "mean of up to 5 rows" in ax.get_xlabel()
    assert len(ax.collections[0].get_paths()) == 500


def test_each_type_has_a_lane_of_intervals_below_its_bars(samples):
    add_intervals(samples)
    ax = sa.pl.composition(samples, sort_by="A", show=False)
    assert ax.get_ylim()[1] == 1
    assert figures.is_unclipped(ax.figure)
    assert [lane.get_label() for lane in ax.child_axes] == ["C", "B", "A"]
    for lane, shares in zip(ax.child_axes, SHARES[[1, 3, 0, 2]].T[::-1], strict=True):
        lines, dots = lane.collections
        np.testing.assert_allclose(np.array(lines.get_segments())[:, :, 1].T, [shares / 2, shares + 0.1])
        np.testing.assert_allclose(dots.get_offsets()[:, 1], shares)
        under = lane.transData.transform(dots.get_offsets())
        bases = ax.transData.transform([(x, 0) for x in ax.get_xticks()])
        np.testing.assert_allclose(under[:, 0], bases[:, 0])
        assert (under[:, 1] < bases[:, 1]).all()
    merged = sa.pl.composition(samples, merge={"AB": ["A", "B"]}, show=False)
    assert [lane.get_label() for lane in merged.child_axes] == ["C"]
    assert not sa.pl.composition(samples, intervals=False, show=False).child_axes


def test_the_unexplained_share_tops_each_bar(samples):
    samples.obs["proportions_unexplained"] = rest = np.array([0.5, 0.2, 0, 0.1])
    for unexplained, expected in {True: np.c_[SHARES * (1 - rest[:, None]), rest], False: SHARES}.items():
        ax = sa.pl.composition(samples, unexplained=unexplained, show=False)
        heights = [[np.ptp(path.vertices[:, 1]) for path in bars.get_paths()] for bars in ax.collections]
        np.testing.assert_allclose(np.concatenate(heights), expected.T[expected.T > 0])
        assert ("unexplained" in figures.legend_labels(ax)) == unexplained


def test_vs_truth_pairs_by_name_and_draws_intervals(samples):
    add_intervals(samples)
    ax = sa.pl.vs_truth(samples, samples.obsm["truth"].iloc[[3, 1]], show=False)
    estimate, truth = SHARES[[1, 3]].ravel(), SHARES[[2, 0]].ravel()
    np.testing.assert_allclose(ax.collections[0].get_offsets(), np.column_stack([truth, estimate]))
    ends = np.array(ax.collections[1].get_segments())[:, :, 1]
    np.testing.assert_allclose(ends, np.column_stack([estimate / 2, estimate + 0.1]))
    rmse = np.sqrt(np.mean((estimate - truth) ** 2))
    assert notes(ax) == f"r = {np.corrcoef(estimate, truth)[0, 1]:.2f}, RMSE = {rmse:.3f}"


def test_vs_truth_compares_keys_groups_and_plain_tables(samples):
    axes = sa.pl.vs_truth(samples, key=["proportions", "truth"], by_type=True, cell_types="B", show=False)
    assert [ax.get_title() for ax in axes] == ["proportions: B", "truth: B"]
    assert notes(axes[1]) == "r = 1.00, RMSE = 0.000"
    coarse = pd.DataFrame({"AB": 1 - SHARES[:, 2], "C": SHARES[:, 2]}, samples.obs_names)
    ax = sa.pl.vs_truth(samples.obsm["proportions"], coarse, groups={"AB": ["A", "B"]}, show=False)
    assert notes(ax) == "r = 1.00, RMSE = 0.000"
    assert set(figures.legend_labels(ax)) == {"AB", "C"}


def test_the_area_under_the_drawn_curve_is_the_stated_one(samples):
    samples.obsm["truth"] = samples.obsm["proportions"].mask(lambda table: table == 0.2, 0)
    ax = sa.pl.roc(samples, show=False)
    x, y = ax.lines[-1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(26 / 32)
    assert figures.legend_labels(ax) == ["AUC = 0.812"]


def test_jitter_draws_estimates_errors_and_a_common_truth(samples):
    def heights(ax):
        return np.array([points.get_offsets()[:, 1] for points in ax.collections[:3]]).T

    np.testing.assert_allclose(heights(sa.pl.jitter(samples, errors=True, show=False)), SHARES - SHARES[::-1])
    np.testing.assert_allclose(heights(sa.pl.jitter(samples, "arm", show=False)), SHARES[[1, 3]])
    ax = sa.pl.jitter(samples, truth=np.tile([0.6, 0.3, 0.1], (4, 1)), show=False)
    np.testing.assert_allclose(heights(ax), SHARES)
    np.testing.assert_allclose(np.array(ax.collections[-1].get_segments())[:, 0, 1], [0.6, 0.3, 0.1])


def test_association_shows_the_tests_of_tl(bulk):
    bulk.obs["dose"] = bulk.obsm["truth"]["B"] + np.random.default_rng(0).normal(0, 0.1, 12)
    bulk.obs["age"], bulk.obs["arm"] = np.arange(12) % 5, list("xyz") * 4
    table = sa.tl.associate(bulk, "~ dose + age", key="truth")
    dose = table[table["term"] == "dose"].set_index("cell_type")
    ax = sa.pl.association(bulk, "~ dose + age", cell_types="B", key="truth", show=False)
    np.testing.assert_allclose(ax.collections[0].get_offsets().T, [bulk.obs["dose"], bulk.obsm["truth"]["B"]])
    assert notes(ax) == f"adjusted p = {dose.loc['B', 'padj']:.2g}"
    ax = sa.pl.association(table, "dose", show=False)
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], dose[["lower", "upper"]])
    ax = sa.pl.association(bulk, "A ~ C(arm)", key="truth", show=False)
    assert ticks(ax) == ["x", "y", "z"]
    assert [line[:2] for line in notes(ax).splitlines()] == ["y:", "z:"]


def test_cross_validation_output_is_drawn_as_it_comes(cells):
    output = sa.tl.cross_validate(cells, "cell_type", methods=["nnls", "adroit"], n_samples=5, return_estimates=True)
    overall = output[0].query("cell_type == 'overall'").set_index("method")["rmse"]
    ax = sa.pl.cross_validation(output, show=False)
    assert ticks(ax) == list(overall.index)
    np.testing.assert_allclose(ax.collections[0].get_array()[0], overall)
    for ax in sa.pl.vs_truth(output, show=False):
        assert notes(ax).endswith(f"{overall[ax.get_title()]:.3f}")
    assert len(figures.legend_labels(sa.pl.roc(output, show=False))) == 2
    with pytest.raises(TypeError, match="return_estimates=True"):
        sa.pl.vs_truth(output[0])


def test_reference_shows_markers_and_puts_alike_types_together():
    means = toy.profiles("ABCD")
    means.loc["D"] = 0.9 * means.loc["A"] + 0.1 * means.loc["D"]
    cells = toy.cells(means)
    sa.tl.adroit_reference(cells, "cell_type")
    genes, likeness = sa.pl.reference(cells, n_genes=2, show=False)
    order = ticks(likeness)
    assert abs(order.index("A") - order.index("D")) == 1
    for name in "BC":
        marking = np.array(ticks(genes))[genes.collections[0].get_array()[order.index(name)] == 1]
        assert [int(gene[1:]) // 20 for gene in marking] == ["ABC".index(name)] * 2
