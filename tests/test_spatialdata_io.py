"""What the readers of spatialdata-io return, from the fit to the map."""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from spaceranger import write_run, write_xenium

import scadroit as sa
from scadroit._inputs.containers import resolve
from scadroit._spatial.elements import read_slides
from scadroit._spatial.slides import Request

readers = pytest.importorskip("spatialdata_io")
pytestmark = pytest.mark.filterwarnings("ignore:No .*image", "ignore:::spatialdata")


def fitted_slide(sdata, table, cells, truth):
    """Check the proportions, draw them, and give the slide with its spots in the image's pixels."""
    sa.tl.deconvolve(sdata, cells, mod=table)
    np.testing.assert_allclose(sdata[table].obsm["proportions"], truth, atol=0.05)
    assert len(sa.pl.spatial_pie(sdata, mod=table, show=False).images) == 1
    plt.close("all")
    (slide,) = read_slides(resolve(sdata, table), Request())
    # SpatialData counts from a pixel's corner, and the image from its centre.
    return slide, slide.positions @ slide.image.to_pixels[:2, :2].T + slide.image.to_pixels[:2, 2] + 0.5


def test_visium_has_its_image_and_spot_size(tmp_path, cells, bulk):
    xy = write_run(tmp_path, bulk, "new")
    slide, pixels = fitted_slide(readers.visium(tmp_path, dataset_id="run"), "table", cells, bulk.obsm["truth"])
    np.testing.assert_allclose(pixels, xy * 0.1)
    assert slide.diameter == pytest.approx(30)


def test_visium_hd_bins_and_cells(tmp_path, cells, bulk):
    xy, _ = (write_run(tmp_path, bulk, layout) for layout in ("hd", "cells"))
    sdata = readers.visium_hd(tmp_path, dataset_id="run", load_segmentations_only=False)
    for table, diameter in {"square_008um": 30, "cell_segmentations": 216**0.5}.items():
        slide, pixels = fitted_slide(sdata, table, cells, bulk.obsm["truth"])
        np.testing.assert_allclose(pixels, xy * 0.1)
        assert slide.diameter == pytest.approx(diameter)


@pytest.mark.parametrize("as_circles", [False, True])
def test_xenium_with_its_controls(tmp_path, cells, bulk, as_circles):
    kinds = ["Gene Expression"] * bulk.n_vars + ["Negative Control Probe", "Protein Expression"]
    var = pd.DataFrame({"feature_types": kinds}, [*bulk.var_names, "NegControlProbe_00002", "CD3E"])
    xy = write_xenium(tmp_path, ad.AnnData(np.c_[bulk.X, np.full((bulk.n_obs, 2), 10**6)], bulk.obs, var))
    options = {"cells_as_circles": as_circles, "gex_only": False, "nucleus_labels": False, "transcripts": False}
    sdata = readers.xenium(tmp_path, **options)
    slide, pixels = fitted_slide(sdata, "table", cells, bulk.obsm["truth"])
    np.testing.assert_allclose(pixels, xy)
    assert slide.diameter == pytest.approx(31, abs=2.5)
    assert (slide.image.pixels[xy[:, 1], xy[:, 0]] == 1).all()
    assert sdata["table"].obs["proportions_unexplained"].max() < 0.05
