"""Files of every format version, made from toy data, must open whole. Never rewrite them: add the next version's."""

from pathlib import Path

import anndata as ad
import numpy as np
import pytest
import toy

import scadroit as sa
from scadroit._storage.formats import FORMAT_VERSION

FOLDER = Path(__file__).with_name("formats")
pytestmark = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("method", ["likelihood", "adroit"])
def test_a_stored_reference_still_fits(version, method):
    mixed = toy.mixtures(toy.profiles().iloc[:, :80], 1)
    sa.tl.deconvolve(mixed, FOLDER / f"reference_{version}.h5ad", method=method)
    assert toy.error(mixed) < 0.05
    assert list(sa.get.proportions(mixed).var["label"]) == ["A", "B/b", "C"]


def test_a_stored_reference_is_read_whole(version):
    stored = ad.read_h5ad(FOLDER / f"reference_{version}.h5ad")
    again = sa.get.reference(stored)
    assert set(stored.uns["adroit"]) <= set(again.uns["adroit"])
    for name, values in stored.varm.items():
        assert abs(again.varm[name] - values).sum().sum() == 0, name


def test_a_stored_result_still_serves_every_later_step(version):
    mixed = ad.read_h5ad(FOLDER / f"result_{version}.h5ad")
    np.testing.assert_array_equal(sa.get.proportions(mixed).X, mixed.obsm["proportions"])
    upper = sa.tl.intervals(mixed, copy=True).obsm["proportions_upper"]
    np.testing.assert_allclose(upper, mixed.obsm["proportions_upper"], atol=0.03)
    assert toy.error(sa.tl.calibrate(mixed, mixed.obsm["truth"].iloc[2:], copy=True)) < 0.03
    assert sa.tl.type_expression(mixed).to_df()["G0"].idxmax() == "A"
    assert sa.get.residuals(mixed)["excess"].abs().max() < 1
