import gzip

import numpy as np
import pytest
import toy
from spaceranger import write_run

import scadroit as sa


@pytest.mark.parametrize("layout", ["old", "new", "hd", "cells"])
@pytest.mark.parametrize("copy", ["as it is", "from GEO", "on macOS"])
@pytest.mark.filterwarnings("error::FutureWarning:scadroit", "error::scadroit._messages.ScadroitWarning")
def test_space_ranger(tmp_path, layout, copy):
    spots = toy.mixtures()
    positions = write_run(tmp_path / "slide7" / "outs", spots, layout)
    for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
        if copy == "on macOS":
            path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
        elif copy == "from GEO" and path.suffix != ".h5":
            path.with_name(f"GSM1_{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()
    adata = sa.io.read_space_ranger(tmp_path / "slide7")
    np.testing.assert_array_equal(adata.X.toarray(), spots.X)
    np.testing.assert_array_equal(adata.obsm["spatial"], positions)
    assert adata.uns["spatial"]["slide7"]["images"]["lowres"].shape[:2] == (20, 30)
    assert toy.reopened(adata, tmp_path).uns["spatial"]["slide7"]["scalefactors"]["tissue_lowres_scalef"] == 0.1


def test_bins_are_the_default_and_cells_have_their_own_folder(tmp_path):
    for layout in ("hd", "cells"):
        write_run(tmp_path / "slide7", toy.mixtures(), layout)
    assert sa.io.read_space_ranger(tmp_path / "slide7").obs["in_tissue"].all()
    cells = sa.io.read_space_ranger(tmp_path / "slide7" / "segmented_outputs")
    np.testing.assert_allclose(cells.obs["area"], 216)
    assert cells.uns["spatial"]["slide7"]["scalefactors"]["spot_diameter_fullres"] == pytest.approx(16.58, abs=0.01)


def test_images_are_not_dropped_in_silence(tmp_path):
    write_run(tmp_path, toy.mixtures(), "new")
    (tmp_path / "spatial" / "scalefactors_json.json").unlink()
    with pytest.warns(UserWarning, match="images are left out"):
        sa.io.read_space_ranger(tmp_path)


def test_space_ranger_refusals(tmp_path):
    with pytest.raises(ValueError, match="should hold one filtered_feature_bc_matrix"):
        sa.io.read_space_ranger(tmp_path)
    write_run(tmp_path, toy.mixtures(), "hd")
    with pytest.raises(ValueError, match=r"bin_size=2.*'square_008um'"):
        sa.io.read_space_ranger(tmp_path, bin_size=2)


@toy.needs_shared
def test_space_ranger_agrees_with_squidpy():
    squidpy, folder = pytest.importorskip("squidpy"), toy.SHARED / "data" / "spaceranger_small"
    ours, theirs = sa.io.read_space_ranger(folder), squidpy.read.visium(folder)
    np.testing.assert_array_equal(ours.obsm["spatial"], theirs.obsm["spatial"])
    assert ours.obs_names.equals(theirs.obs_names)
