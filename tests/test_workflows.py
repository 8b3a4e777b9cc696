"""Maps and results inside real Squidpy, MuData and SpatialData workflows."""

from pathlib import Path

import anndata as ad
import figures
import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import spatialdata as sd
import squidpy as sq
import toy
from figures import PRIMARIES, closed  # noqa: F401
from spatialdata.models import Image2DModel, Labels2DModel, ShapesModel, TableModel
from spatialdata.transformations import Identity, Scale

import scadroit as sa

MARK, OTHER_MARK = (1500, 300), (400, 700)
RED = {"palette": PRIMARIES, "img_alpha": 1, "show": False}
both_maps = pytest.mark.parametrize(
    "draw",
    [
        lambda data, **options: sa.pl.spatial_pie(data, **RED | options),
        lambda data, **options: sa.pl.spatial_scatter(data, dominant=True, **RED | options),
    ],
    ids=["pie", "scatter"],
)


def two_slides(**options):
    first = figures.slide([MARK], [1, 0, 0], left=figures.library(MARK, hires=0.1))
    second = figures.slide([OTHER_MARK], [1, 0, 0], right=figures.library(OTHER_MARK, lowres=0.05))
    return ad.concat({"right": second, "left": first}, label="section", index_unique="-", **options)


@both_maps
def test_a_spot_lands_on_its_pixel_of_an_oblong_image(draw):
    adata = figures.slide([MARK, (100, 900)], np.eye(3)[:2], s=figures.library(MARK, hires=0.1))
    assert figures.offset_from_mark(draw(adata)) < 1


@both_maps
@pytest.mark.parametrize(
    ("scales", "shown"),
    [({"hires": 0.2}, None), ({"lowres": 0.05}, None), ({"hires": 0.2, "lowres": 0.05}, "lowres")],
)
def test_positions_and_diameters_follow_the_image_shown(draw, scales, shown):
    adata = figures.slide([MARK, (500, 300)], np.eye(3)[:2], s=figures.library(MARK, **scales))
    ax = draw(adata, img_res_key=shown)
    assert ax.images[0].get_array().shape[1] == 2000 * min(scales.values())
    red, green = figures.pixels_of(ax, "red"), figures.pixels_of(ax, "lime")
    assert np.ptp(red, axis=0) / (red - green.mean(axis=0))[:, 0].mean() == pytest.approx(200 / 1000, abs=0.006)
    assert figures.offset_from_mark(ax) < 1


@both_maps
@pytest.mark.parametrize("img", [True, False])
def test_y_points_down_every_time(draw, img):
    adata = figures.slide([(300, 200), (300, 800), (900, 800)], np.eye(3), s=figures.library(MARK, hires=0.1))
    ax = plt.subplots()[1]
    for _ in range(2):
        draw(adata, img=img, ax=ax)
        top, corner, right = (figures.pixels_of(ax, color).mean(axis=0) for color in PRIMARIES.values())
        length = corner[1] - top[1]
        assert length > 100
        np.testing.assert_allclose([corner - top, right - corner], [[0, length], [length, 0]], atol=1.5)


@both_maps
def test_coordinates_alone_give_spots_sized_by_their_spacing(draw):
    ax = draw(figures.slide([(0, 0), (50, 0), (100, 0), (900, 0)], np.eye(3)[[0, 1, 2, 2]]))
    red, green = figures.pixels_of(ax, "red"), figures.pixels_of(ax, "lime")
    assert 0.8 < np.ptp(red[:, 0]) / (green[:, 0].mean() - red[:, 0].mean()) <= 1


def test_coordinates_as_text_or_table_give_the_same_map():
    adata = figures.slide([MARK, OTHER_MARK], np.eye(3)[:2], s=figures.library(MARK, hires=0.1))
    expected, text = figures.render(sa.pl.spatial_pie(adata, show=False)), adata.obsm["spatial"].astype(str)
    for stored in (text, pd.DataFrame(text, adata.obs_names, ["x", "y"])):
        adata.obsm["spatial"] = stored
        np.testing.assert_array_equal(figures.render(sa.pl.spatial_pie(adata, show=False)), expected)
        assert sa.get.proportions(adata).obsm["spatial"].tolist() == [list(MARK), list(OTHER_MARK)]
    adata.obsm["spatial"] = np.array([["pxl_col", "pxl_row"], ["1", "2"]])
    with pytest.raises(ValueError, match=r"obsm\['spatial'\] must hold numbers"):
        sa.pl.spatial_pie(adata)


@both_maps
def test_each_slide_has_its_own_panel_name_and_image(draw):
    both = two_slides(uns_merge="unique")
    axes = draw(both, library_key="section")
    assert [ax.get_title() for ax in axes] == ["right", "left"]
    for name in ("left", "right"):
        axes += [draw(both[both.obs["section"] == name]), draw(both, library_id=name)]
    assert max(figures.offset_from_mark(ax) for ax in axes) < 1
    with pytest.raises(ValueError, match="library_key='section'"):
        draw(both)
    with pytest.raises(ValueError, match="goes into library_key="):
        draw(both, library_id="section")


def test_slides_never_pile_up_or_borrow_an_image():
    one = figures.slide(figures.grid(3), [1, 0, 0], a=figures.library(MARK, hires=0.1))
    piled = ad.concat({"a": one, "b": one}, label="section", index_unique="-")
    with pytest.raises(ValueError, match="several slides"):
        sa.pl.spatial_pie(piled)
    piled.uns = one.uns
    with pytest.warns(UserWarning, match="'b' are drawn without an image"):
        axes = sa.pl.spatial_pie(piled, library_key="section", show=False)
    assert [len(ax.images) for ax in axes] == [1, 0]


def test_slides_fitted_apart_are_not_drawn_as_one(cells, bulk):
    bulk.obs["section"], bulk.obsm["spatial"] = list("ab") * 6, figures.grid(4)[:12]
    sa.tl.deconvolve(bulk, cells, library_key="section")
    with pytest.raises(ValueError, match="library_key='section'"):
        sa.pl.spatial_pie(bulk)
    bulk.obsm["spatial"][::2] += 100
    assert figures.legend_labels(sa.pl.spatial_pie(bulk, "A", show=False)) == ["A", "other"]


def test_slides_fitted_by_library_equal_separate_runs(cells):
    slides = {name: toy.mixtures(shares=25, platform=0.5, seed=seed) for seed, name in enumerate("ab")}
    for adata in slides.values():
        adata.obsm["spatial"] = figures.grid(5)
    both = ad.concat(slides, label="section", index_unique="-")
    sa.tl.deconvolve(both, cells, library_key="section")
    sa.tl.deconvolve(both, cells, key_added="pooled")
    apart = np.vstack([sa.tl.deconvolve(adata, cells, copy=True).obsm["proportions"] for adata in slides.values()])
    np.testing.assert_allclose(both.obsm["proportions"], apart, atol=1e-6)
    assert abs(both.obsm["pooled"].to_numpy() - apart).max() > 1e-3


def test_squidpy_and_scanpy_work_on_the_proportions(cells):
    positions = figures.grid(10, 90)
    left = positions[:, 0] < 450
    adata = toy.mixtures(shares=np.where(left[:, None], [0.8, 0.1, 0.1], [0.1, 0.8, 0.1]))
    adata.X[7], adata.obsm["spatial"] = 0, positions
    adata.obs["section"] = "here"
    adata.uns["spatial"] = {name: figures.library(MARK, 50, hires=0.1) for name in ("subset away", "here")}
    with pytest.warns(UserWarning, match="no counts"):
        sa.tl.deconvolve(adata, cells)
    shares = sa.get.proportions(adata)
    assert (shares.n_obs, sa.get.proportions(adata, dropna=False).n_obs) == (99, 100)

    theirs = sq.pl.spatial_scatter(shares, color="A", return_ax=True).collections[0].get_paths()
    ours = sa.pl.spatial_scatter(adata, "A", show=False).collections[0].get_offsets()
    np.testing.assert_allclose([path.get_extents().get_points().mean(axis=0) for path in theirs], ours, atol=1e-6)
    sq.gr.spatial_neighbors_knn(shares, n_neighs=4)
    moran = sq.gr.spatial_autocorr(shares, copy=True)["I"]
    assert moran[["A", "B"]].min() > 0.8
    sc.pp.neighbors(shares, n_neighbors=30, transformer="sklearn")
    sc.tl.leiden(shares, resolution=0.1, flavor="igraph", n_iterations=2)
    assert sorted(pd.crosstab(shares.obs["leiden"], np.delete(left, 7)).to_numpy().ravel()) == [0, 0, 49, 50]


@pytest.mark.parametrize("stored", [{}, {"here": {"scalefactors": {"spot_diameter_fullres": 8.0}}}])
def test_the_guide_s_squidpy_call_for_a_slide_without_an_image(stored):
    guide = (Path(__file__).parents[1] / "docs" / "plotting.md").read_text(encoding="utf-8")
    call = next(line for line in guide.splitlines() if line.startswith("sq.pl.spatial_scatter"))
    adata = figures.slide(figures.grid(3) - 10, [0.7, 0.3], ["beta", "alpha"], **stored)
    adata.obs["niche"] = pd.Categorical(list("xyz") * 3)
    exec(call, {"sq": sq, "shares": sa.get.proportions(adata)})
    np.testing.assert_array_equal(plt.gcf().axes[0].collections[0].get_offsets(), adata.obsm["spatial"])


def test_spatialdata_reads_the_shares_as_a_table(tmp_path):
    table = figures.slide(np.zeros((4, 2)), [[0.2, 0.8], [np.nan] * 2, [0.6, 0.4], [np.nan] * 2], ["CD4+ T", "B"])
    spots = {name: ShapesModel.parse(figures.grid(2)[:3], geometry=0, radius=4, index=[3, 5, 7]) for name in "st"}
    sdata = sd.SpatialData(shapes=spots, tables={"table": annotated(table, list("ssst"), [7, 5, 3, 3])})
    sdata["shares"] = sa.get.proportions(sdata)
    sdata.write(tmp_path / "saved.zarr")
    values = sd.get_values("CD4+ T", sdata=sd.read_zarr(tmp_path / "saved.zarr"), element_name="s", table_name="shares")
    assert values["CD4+ T"].to_dict() == {7: 0.2, 3: 0.6}


def annotated(adata, regions, instances):
    adata.obs["region"], adata.obs["instance"] = pd.Categorical(regions), instances
    return TableModel.parse(adata, region=list(dict.fromkeys(regions)), region_key="region", instance_key="instance")


@pytest.mark.parametrize("container", ["mudata", "spatialdata"])
def test_every_function_takes_a_container(container, tmp_path):
    spots = toy.mixtures(shares=np.tile([[0.5, 0.5, 0], [0.2, 0.3, 0.5]], (8, 1)))
    spots.obsm["spatial"] = figures.grid(4)
    if container == "mudata":
        data = md.MuData({"sc": toy.cells(), "spots": spots})
        data.obs["dose"] = pd.Series(np.arange(16.0), spots.obs_names)
    else:
        spots.obs["dose"] = np.arange(16.0)
        data = sd.SpatialData(tables={"sc": TableModel.parse(toy.cells()), "spots": TableModel.parse(spots)})
    sa.tl.adroit_reference(data, "cell_type", sample_key="donor", mod="sc")
    sa.tl.deconvolve(data, mod="spots")
    assert toy.error(data["spots"]) < 0.05
    assert list(sa.get.proportions(data).obs["dose"]) == list(range(16))
    for name in ("spatial_pie", "composition", "vs_truth", "roc", "jitter"):
        draw = getattr(sa.pl, name)
        np.testing.assert_array_equal(*(figures.render(draw(one, show=False)) for one in (data, data["spots"])))
    assert sa.pl.spatial_scatter(data, "A", mod="spots", show=False).get_title() == "A"
    assert sa.pl.association(data, "A ~ dose", sample_key="dose", show=False).get_xlabel() == "dose"
    assert len(sa.pl.reference(data, mod="sc", show=False)) == 2
    if container == "spatialdata":
        data.write(tmp_path / "saved.zarr")
        saved = sa.get.proportions(sd.read_zarr(tmp_path / "saved.zarr"))
        np.testing.assert_array_equal(saved.X, data["spots"].obsm["proportions"])


@pytest.mark.parametrize("pyramid", [None, [2]])
def test_a_spatialdata_table_takes_places_sizes_and_images_from_its_elements(pyramid):
    elements = {}
    for name, mark in {"s1": MARK, "s10": OTHER_MARK}.items():
        pixels = (255 * figures.library(mark, hires=0.1)["images"]["hires"]).astype(np.uint8)
        enlarge = {"global": Scale([10, 10], ("x", "y"))}
        elements[f"{name}_image"] = Image2DModel.parse(
            pixels, dims=("y", "x", "c"), transformations=enlarge, scale_factors=pyramid
        )
        centers = (np.array([[mark[0] - 300, mark[1]], mark]) + 5) / 2  # of the marked pixel, at half scale
        elements[name] = ShapesModel.parse(
            centers, geometry=0, radius=50, index=[7, 3], transformations={"global": Scale([2, 2], ("x", "y"))}
        )
    table = figures.slide(np.zeros((4, 2)), np.eye(3)[[0, 1, 1, 0]])
    del table.obsm["spatial"]
    elements["table"] = annotated(table, ["s1", "s1", "s10", "s10"], [3, 7, 7, 3])
    sdata = sd.SpatialData.init_from_elements(elements)
    axes = sa.pl.spatial_pie(sdata, **RED)
    assert [ax.get_title() for ax in axes] == ["s1", "s10"]
    for ax in axes:
        red, green = figures.pixels_of(ax, "red"), figures.pixels_of(ax, "lime")
        assert np.ptp(red[:, 0]) / (red[:, 0].mean() - green[:, 0].mean()) == pytest.approx(200 / 300, abs=0.01)
        assert figures.offset_from_mark(ax) < 1
    assert sa.get.proportions(sdata).obsm["spatial"][0].tolist() == [1505, 305]


def test_a_table_of_segmented_cells_takes_their_centres():
    mask = np.zeros((20, 40), int)
    mask[2:6, 30:34], mask[10:14, 4:8] = 1, 2
    table = figures.slide(np.zeros((2, 2)), np.eye(3)[:2])
    del table.obsm["spatial"]
    labels = Labels2DModel.parse(mask, dims=("y", "x"), transformations={"scan": Identity()})
    sdata = sd.SpatialData(labels={"cells": labels}, tables={"table": annotated(table, ["cells"] * 2, [2, 1])})
    ax = sa.pl.spatial_scatter(sdata, "A", show=False)
    assert ax.collections[0].get_offsets().tolist() == [[6, 12], [32, 4]]


@toy.needs_shared
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_space_ranger_folder_read_by_squidpy():
    adata = sq.read.visium(toy.SHARED / "data" / "spaceranger_small")
    adata.var_names_make_unique()
    means = toy.profiles().iloc[:, : adata.n_vars].set_axis(adata.var_names, axis=1)
    adata.X = toy.mixtures(means, adata.n_obs).X  # the folder's own counts are too few to fit
    cells = toy.cells(means)
    sa.tl.adroit_reference(cells, "cell_type")
    sa.tl.deconvolve(adata, cells)
    shares = sa.get.proportions(adata)
    for resolution in ("hires", "lowres"):
        theirs = sq.pl.spatial_scatter(shares, color="A", img_res_key=resolution, return_ax=True)
        ours = sa.pl.spatial_scatter(adata, "A", img_res_key=resolution, show=False)
        boxes = np.array([path.get_extents().get_points() for path in theirs.collections[0].get_paths()])
        np.testing.assert_allclose(ours.collections[0].get_offsets(), boxes.mean(axis=1), atol=1e-6)
        np.testing.assert_allclose(ours.collections[0].get_widths()[0], boxes[:, 1] - boxes[:, 0], rtol=1e-3)
        assert list(ours.images[0].get_extent()) == list(theirs.images[0].get_extent())


@toy.needs_shared
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_citeseq_mudata_with_global_labels(tmp_path):
    mdata = md.read_h5mu(toy.SHARED / "data" / "citeseq_demo.h5mu")
    rna, protein = sorted(mdata.mod, key=lambda name: -mdata[name].n_vars)
    levels = mdata[protein].to_df()
    cd3 = levels[next(name for name in levels if name.split("-")[0].upper() == "CD3")]
    mdata.obs["gate"] = pd.Series(np.where(cd3 > cd3.mean(), "CD3+", "CD3-"), cd3.index)
    sa.tl.adroit_reference(mdata, "gate", layer="counts", mod=rna)
    sa.tl.deconvolve(mdata, layer="counts", mod=rna)
    mdata.write_h5mu(tmp_path / "saved.h5mu")
    saved = md.read_h5mu(tmp_path / "saved.h5mu")
    shares = sa.get.proportions(saved)
    means = shares.to_df()["CD3+"].groupby(shares.obs["gate"]).mean()
    assert means["CD3+"] > means["CD3-"] + 0.3
    ax = sa.pl.composition(saved, "gate", average=True, show=False)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["CD3+", "CD3-"]
