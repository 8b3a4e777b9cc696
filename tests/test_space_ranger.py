import numpy as np
import pytest
import toy
from spaceranger import write_run

import scadroit as sa


@pytest.mark.parametrize("layout", ["old", "new", "hd"])
def test_space_ranger(tmp_path, layout):
    spots = toy.mixtures()
    positions = write_run(tmp_path / "slide7" / "outs", spots, layout)
    adata = sa.io.read_space_ranger(tmp_path / "slide7")
    np.testing.assert_array_equal(adata.X.toarray(), spots.X)
    np.testing.assert_array_equal(adata.obsm["spatial"], positions)
    assert adata.uns["spatial"]["slide7"]["images"]["lowres"].shape[:2] == (20, 30)
    assert toy.reopened(adata, tmp_path).obs["in_tissue"].all()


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
