import anndata as ad
import numpy as np
import pandas as pd
import pytest
import toy

import scadroit as sa
from scadroit._blocks.block import as_block
from scadroit._model.information import counting_variances
from scadroit._model.row_fit import RowModel, costs_of, fit_rows


def bounds(mixed, cells=None, level=0.95, **options):
    if cells is not None:
        sa.tl.deconvolve(mixed, cells, **options)
    sa.tl.intervals(mixed, level=level)
    return mixed.obsm["proportions_lower"], mixed.obsm["proportions_upper"]


def width(*arguments, **options):
    lower, upper = bounds(*arguments, **options)
    return (upper - lower).to_numpy().mean()


@pytest.mark.parametrize("dense", [False, True])
def test_counting_variance_is_that_of_repeated_draws(dense):
    rng, profiles = np.random.default_rng(0), (toy.profiles().to_numpy() / 2000).astype(np.float32)
    ones = np.ones(toy.N_GENES, np.float32)
    model = RowModel(profiles, ones, 0 * ones, 1e-3, dense)
    block = as_block(rng.poisson(np.array([1500, 900, 600]) @ profiles, (3000, toy.N_GENES)), np.arange(3000))
    amounts, to_cells = np.full((3000, 3), 1 / 3), np.array([1, 0.5, 2])
    fit_rows(block, model, costs_of(model), amounts, False)
    shares = amounts * to_cells / (amounts @ to_cells)[:, None]
    rna = amounts / amounts.sum(axis=1, keepdims=True)
    for groups in (np.arange(3), np.array([0, 1, 0])):
        predicted = counting_variances(block, model, costs_of(model), rna, to_cells, groups)
        summed = shares @ np.eye(groups.max() + 1)[groups]
        np.testing.assert_allclose(predicted.mean(axis=0), summed.var(axis=0), rtol=0.08)


@pytest.mark.parametrize("n_cells", [500, 0.2])
def test_intervals_hold_the_estimate_and_mostly_the_truth(cells, n_cells):
    mixed = toy.mixtures(shares=60, n_cells=n_cells, platform=0.6)
    lower, upper = bounds(mixed, cells)
    found, truth = mixed.obsm["proportions"], mixed.obsm["truth"]
    assert ((lower >= 0) & (lower <= found) & (found <= upper) & (upper <= 1)).all(axis=None)
    inner = (found > 0.05) & (found < 0.95)
    assert ((lower < found - 0.01) & (upper > found + 0.01))[inner].all(axis=None)
    assert ((lower <= truth) & (truth <= upper)).mean(axis=None) > 0.9


def test_intervals_widen_with_level_noise_platform_and_a_thin_reference(cells, bulk):
    plain = width(bulk, cells)
    assert width(bulk, level=0.5) < plain / 2
    assert width(toy.mixtures(n_cells=0.05), cells) > 1.5 * plain
    assert width(toy.mixtures(platform=1.2), cells) > 1.3 * plain
    varied = toy.cells()
    varied.X = (
        varied.X.toarray() * np.where((varied.obs["donor"] == "d0") & (varied.obs["cell_type"] == "A"), 4, 1)[:, None]
    )
    sa.tl.adroit_reference(varied, "cell_type", sample_key="donor")
    assert width(bulk, varied) > 1.2 * plain


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.parametrize("use_raw", [False, True])
def test_intervals_need_only_the_saved_object_and_any_of_its_rows(cells, tmp_path, kind, use_raw):
    mixed = toy.mixtures(shares=20, n_cells=2)
    mixed.obs["slide"], mixed.raw = np.arange(20) % 2, mixed
    expected = bounds(mixed, cells, library_key="slide", use_raw=use_raw, mask_obs=np.arange(20) > 0)[1]
    assert expected.iloc[0].isna().all()
    some = toy.reopened(mixed, tmp_path, kind)[[7, 0, 3, 4], ::-1].copy()
    pd.testing.assert_frame_equal(bounds(some)[1], expected.iloc[[7, 0, 3, 4]], atol=1e-5)


def test_fitting_again_clears_intervals_and_calibration(cells, bulk):
    sa.tl.deconvolve(bulk, cells)
    sa.tl.calibrate(bulk, bulk.obsm["truth"].iloc[:3])
    sa.tl.intervals(bulk)
    sa.tl.deconvolve(bulk, cells, method="nnls")
    assert set(bulk.obsm) == {"truth", "proportions"}
    assert not {"intervals", "calibration"} & set(bulk.uns["proportions"])
    assert "proportions_adapted" not in bulk.varm
    with pytest.raises(ValueError, match="default method"):
        sa.tl.intervals(bulk)


def test_counts_that_moved_to_a_layer_are_named(cells, bulk):
    expected = bounds(bulk, cells)[0]
    bulk.layers["counts"], bulk.X = bulk.X, np.log1p(bulk.X)
    with pytest.raises(ValueError, match=r"intervals\(data, ..., layer='counts'\)"):
        sa.tl.intervals(bulk)
    pd.testing.assert_frame_equal(sa.tl.intervals(bulk, layer="counts", copy=True).obsm["proportions_lower"], expected)


@pytest.mark.parametrize(
    "step",
    [sa.tl.intervals, sa.tl.type_expression, sa.get.residuals, lambda data: sa.tl.calibrate(data, data.obsm["truth"])],
)
def test_a_model_lost_in_concat_is_named(cells, bulk, step):
    sa.tl.deconvolve(bulk, cells)
    with pytest.raises(ValueError, match="concat"):
        step(ad.concat([bulk[:5], bulk[5:]]))


def test_a_percentage_is_no_level(bulk):
    with pytest.raises(ValueError, match="between 0 and 1"):
        sa.tl.intervals(bulk, level=95)
