import anndata as ad
import figures
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import toy
from figures import PRIMARIES, closed  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb

import scadroit as sa
from scadroit._inputs.colors import OTHER_COLOR, UNEXPLAINED_COLOR
from scadroit.pl._wedges import wedge_path


def pie(adata, **options):
    return sa.pl.spatial_pie(adata, **{"palette": PRIMARIES, "show": False} | options)


def around(ax, center, radius, n=720):
    """The colours met on a clockwise walk from 12 o'clock."""
    turn = 2 * np.pi * (np.arange(n) + 0.5) / n
    return figures.colors_at(ax, center + radius * np.column_stack([np.sin(turn), -np.cos(turn)]))


def share_of(colors, color):
    return (abs(colors - to_rgb(color)) < 0.2).all(axis=1).mean()


@pytest.mark.parametrize("shares", [[0.5, 0.3, 0.2], [0.05, 0.9, 0.05], [0, 1, 0]])
def test_wedge_angles_equal_the_proportions(shares):
    seen = around(pie(figures.slide([[0, 0]], shares), spot_size=10), 0, 4.5).argmax(axis=1)
    np.testing.assert_allclose(np.bincount(seen, minlength=3) / len(seen), shares, atol=0.004)
    assert (np.diff(seen[2:-2]) >= 0).all()


@given(st.floats(0, 1), st.floats(0.001, 1))
def test_a_wedge_has_its_share_of_the_area(start, share):
    path = wedge_path(np.array([[30.0, -70.0]]), 1000, np.array([start]), np.array([share]))
    x, y = path.to_polygons()[0].T
    assert (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2 == pytest.approx(share * np.pi * 1e6, rel=0.003)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"min_share": 0.15}, {"red": 0.6, "lime": 0.3, OTHER_COLOR: 0.1}),
        ({"cell_types": "B"}, {"lime": 0.3, OTHER_COLOR: 0.7}),
        ({"merge": {"CA": ["C", "A"]}}, {"blue": 0.7, "lime": 0.3}),
        ({"merge": {"A": ["B", "A"]}, "cell_types": ["A"]}, {"red": 0.9, OTHER_COLOR: 0.1}),
    ],
)
def test_types_are_chosen_merged_and_folded(options, expected):
    ax = pie(figures.slide([[0, 0]], [0.6, 0.3, 0.1]), spot_size=10, **options)
    seen = around(ax, 0, 4.5)
    assert {color: share_of(seen, color) for color in expected} == pytest.approx(expected, abs=0.01)
    assert set(figures.legend_colors(ax).values()) == {to_rgb(color) for color in expected}


@pytest.mark.parametrize("draw", [sa.pl.spatial_pie, sa.pl.spatial_scatter])
def test_spots_without_estimate_or_position_are_left_out(draw):
    adata = figures.slide([[0, 0], [10, 0], [20, 0], [np.nan, 0]], [[1, 0, 0], [np.nan] * 3, [1, 0, 0], [1, 0, 0]])
    seen = figures.colors_at(draw(adata, "A", show=False), [[1, 1], [11, 1], [21, 1]])
    assert (seen == 1).all(axis=1).tolist() == [False, True, False]


@pytest.mark.parametrize(("shares", "other"), [([0.5, 0.2], 0.3), ([50, 50], 0)])
def test_a_dropped_column_does_not_inflate_the_rest(shares, other):
    seen = around(pie(figures.slide([[0, 0]], shares, "AB"), spot_size=10), 0, 4.5)
    assert (share_of(seen, "red"), share_of(seen, OTHER_COLOR)) == pytest.approx((0.5, other), abs=0.01)


def test_a_slide_with_no_estimate_at_all_is_an_empty_map():
    assert pie(figures.slide(figures.grid(3), np.nan)).get_legend() is None


def test_crop_is_in_full_resolution_pixels():
    adata = figures.slide([[1500, 300], [200, 800]], np.eye(3)[:2], s=figures.library((1500, 300), hires=0.1))
    ax = pie(adata, crop_coord=(1000, 100, 1800, 600))
    assert (*ax.get_xlim(), *ax.get_ylim()) == pytest.approx((100, 180, 60, 10))
    assert figures.legend_labels(ax) == ["A"]


def test_tiny_pies_are_pooled_into_means_and_the_figure_says_so():
    positions = figures.grid(240)
    stripe = positions[:, 0] % 20 == 0
    shares = np.where(positions[:, [1]] < 1200, np.column_stack([stripe, ~stripe, 0 * stripe]), [0, 0, 1])
    ax = pie(figures.slide(positions, shares), panel_size=(5.2, 5.2))
    assert "up to 16 neighbouring bins" in ax.get_xlabel()
    areas = np.array([len(figures.pixels_of(ax, color)) for color in PRIMARIES.values()])
    np.testing.assert_allclose(areas / areas.sum(), [0.25, 0.25, 0.5], atol=0.03)
    assert pie(figures.slide(positions, shares), crop_coord=(0, 0, 300, 300)).get_xlabel() == ""


@pytest.mark.parametrize("n", [20, 150], ids=["shapes", "painted"])
def test_turned_square_bins_tile_without_gaps_and_keep_their_values(n):
    turn = np.array([[np.cos(0.2), np.sin(0.2)], [-np.sin(0.2), np.cos(0.2)]])
    lattice, rng = figures.grid(n), np.random.default_rng(0)
    values = rng.integers(0, 2, n * n)
    adata = figures.slide(lattice @ turn, np.column_stack([values, 1 - values]), "AB")
    ax = sa.pl.spatial_scatter(adata, "A", cmap="bwr", panel_size=(9, 9), show=False)
    np.testing.assert_allclose(figures.colors_at(ax, lattice @ turn)[:, 0], values, atol=0.25)
    assert figures.colors_at(ax, rng.uniform(0, 10 * (n - 1), (5000, 2)) @ turn)[:, 1].max() < 0.25


def test_many_round_spots_stay_round():
    adata = figures.slide(figures.grid(150), [1, 0, 0])
    ax = sa.pl.spatial_scatter(adata, "A", shape="circle", spot_size=8, cmap="gray_r", legend=False, show=False)
    seen = figures.colors_at(ax, np.random.default_rng(0).uniform(0, 1490, (20_000, 2)))
    assert 1 - seen.mean() == pytest.approx(np.pi * 0.4**2, abs=0.03)


def test_colour_scales_are_separate_or_shared():
    adata = figures.slide([[0, 0], [10, 0]], [[0.8, 0.2, 0], [0.9, 0.1, 0]])

    def limits(**options):
        return [ax.collections[0].get_clim() for ax in sa.pl.spatial_scatter(adata, ["A", "B"], show=False, **options)]

    assert limits() == [(0, 0.9), (0, 0.2)]
    assert limits(shared_scale=True) == [(0, 0.9), (0, 0.9)]
    assert limits(vmax=0.5) == [(0, 0.5), (0, 0.5)]


def test_the_unexplained_share_is_a_wedge_that_names_its_markers(cells, bulk):
    sa.tl.deconvolve(bulk, cells, method="nnls")
    adata = figures.slide([[0, 0]], [0.5, 0.49, 0.01])
    adata.obs["proportions_unexplained"] = 0.4
    unknown = pd.DataFrame({"share": [0.1, 0.3], "markers": ["HBB, HBA1", "ERBB2, KRT19, CD24, GRB7"]})
    adata.uns["proportions"] = bulk.uns["proportions"] | {"unknown": unknown}
    ax = pie(adata, spot_size=10)
    seen = around(ax, 0, 4.5)
    assert (share_of(seen, "red"), share_of(seen, UNEXPLAINED_COLOR)) == pytest.approx((0.3, 0.4), abs=0.01)
    assert figures.legend_labels(ax) == ["A", "B", "other", "unexplained\n(ERBB2, KRT19, CD24)\n(HBB, HBA1)"]
    assert share_of(around(pie(adata, spot_size=10, unexplained=False), 0, 4.5), "red") == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("backed", [False, True])
def test_maps_of_columns_and_genes(backed, tmp_path):
    adata = toy.mixtures(shares=4)
    adata.obsm["spatial"], adata.obsm["proportions"] = figures.grid(2), adata.obsm["truth"].copy()
    adata.obsm["proportions"].iloc[1] = np.nan
    adata.obs["score"], adata.obs["zone"] = [-2, 99, np.nan, 3], pd.Categorical(["x", "x", None, "y"])
    adata.uns["zone_colors"], adata.layers["doubled"] = ["red", "blue"], 2 * adata.X
    adata.var["symbol"], counts = adata.var_names.str.lower(), adata.X[[0, 2, 3], 7]
    if backed:
        adata.write_h5ad(tmp_path / "slide.h5ad")
        adata = ad.read_h5ad(tmp_path / "slide.h5ad", backed="r")
    axes = sa.pl.spatial_scatter(adata, ["G7", "score", "zone", "A"], show=False)
    assert [ax.get_title() for ax in axes] == ["G7", "score", "zone", "A"]
    np.testing.assert_array_equal(axes[0].collections[0].get_array(), counts)
    assert axes[1].collections[0].get_clim() == (-2, 3)
    seen = figures.colors_at(axes[2], figures.grid(2)[[0, 2, 3]])
    np.testing.assert_allclose(seen, [to_rgb(color) for color in ("red", OTHER_COLOR, "blue")], atol=0.01)
    assert figures.legend_labels(axes[2]) == ["x", "y", "missing"]
    ax = sa.pl.spatial_scatter(adata, "g7", layer="doubled", gene_symbols="symbol", show=False)
    np.testing.assert_array_equal(ax.collections[0].get_array(), 2 * counts)
    with pytest.raises(KeyError, match=r"no cell type, column of \.obs or gene\. Choose from 'score'"):
        sa.pl.spatial_scatter(adata, "scor")


def test_the_dominant_type_is_the_largest_of_all_types():
    adata = figures.slide([[0, 0], [10, 0], [20, 0]], [[0.4, 0.3, 0.3], [0.2, 0.5, 0.3], [0.3, 0.1, 0.6]])
    ax = sa.pl.spatial_scatter(adata, ["A", "B"], dominant=True, palette=PRIMARIES, show=False)
    expected = [to_rgb(color) for color in ("red", "lime", OTHER_COLOR)]
    np.testing.assert_allclose(figures.colors_at(ax, adata.obsm["spatial"]), expected, atol=0.01)
    assert figures.legend_labels(sa.pl.spatial_scatter(adata, "dominant", show=False)) == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell_types": ["a"]}, "unknown cell types"),
        ({"cell_types": []}, "is empty"),
        ({"merge": {"X": ["A"], "Y": ["A", "B"]}}, "several groups"),
        ({"merge": {"C": ["A", "B"]}}, "another name"),
        ({"min_share": 5}, "0.05"),
        ({"palette": {"A": "reddish"}}, "Matplotlib colours"),
        ({"crop_coord": (0, 9, 0, 9)}, "left < right"),
        ({"crop_coord": (500, 500, 900, 900)}, r"span \(0, 0, 20, 20\)"),
        ({"spatial_key": "xy"}, "no coordinates"),
        ({"library_key": "slide"}, "no column"),
        ({"size": 0}, "positive"),
        ({"key": "other"}, "no proportions"),
    ],
)
def test_bad_options_are_named_and_leave_no_figure(options, message):
    with pytest.raises(ValueError, match=message):
        pie(figures.slide(figures.grid(3), [0.5, 0.3, 0.2]), **options)
    assert not plt.get_fignums()
