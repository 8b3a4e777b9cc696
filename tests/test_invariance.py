"""What must not change the result of any method."""

import anndata as ad
import numpy as np
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sources import in_batch, uneven_donors

import scadroit as sa
from scadroit._blocks import local_source
from scadroit._methods import METHODS

pytestmark = pytest.mark.parametrize("method", METHODS)
few = settings(max_examples=6)
seeds = st.integers(0, 1000)


def data(seed):
    """Counts small enough for every dtype, with an empty row."""
    means = toy.profiles(seed=seed) / 8
    mixed = toy.mixtures(means, n_cells=12, platform=0.2, seed=seed)
    mixed.X = np.minimum(mixed.X, 255)
    mixed.X[4] = 0
    return uneven_donors(toy.cells(means, n_per_type=40, seed=seed)), mixed


def fit(cells, mixed, method, **options):
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor", **options)
    with pytest.warns(UserWarning, match="1 of 12 rows"):
        sa.tl.deconvolve(mixed, cells, method=method, **options)
    return mixed.obsm["proportions"].sort_index().sort_index(axis=1)


def assert_same(a, b):
    np.testing.assert_allclose(a, b, atol=1e-5)


@few
@given(seeds)
def test_order_of_genes_cells_rows_and_types(method, seed):
    rng, originals = np.random.default_rng(seed), data(seed)
    cells, mixed = (
        adata[rng.permutation(adata.n_obs), :][:, rng.permutation(adata.n_vars)].copy() for adata in originals
    )
    for column in ("cell_type", "donor"):
        cells.obs[column] = cells.obs[column].cat.reorder_categories(rng.permutation(cells.obs[column].cat.categories))
    assert_same(fit(cells, mixed, method), fit(*originals, method))


@few
@given(seeds, st.sampled_from([0.01, 2, 100, 12_345]))
def test_unit_of_the_references_counts(method, seed, factor):
    cells, mixed = data(seed)
    cells.X = cells.X * np.float32(factor)
    assert_same(fit(cells, mixed, method), fit(*data(seed), method))


@settings(max_examples=3)
@given(seeds, st.permutations(range(3)))
def test_order_and_names_of_batches(method, seed, order):
    cells, mixed = data(seed)
    batches = np.random.default_rng(seed).integers(3, size=cells.n_obs)
    cells = in_batch(in_batch(cells, batches == 1, depth=30, platform=0.6), batches == 2, unlisted=0.3)
    results = []
    for names in (batches, np.array(order)[batches]):
        joined = cells[np.argsort(names, kind="stable")].copy()
        joined.obs["study"] = np.sort(names)
        sa.tl.adroit_reference(joined, "cell_type", sample_key="donor", batch_key="study")
        with pytest.warns(UserWarning, match="1 of 12 rows"):
            results.append(sa.tl.deconvolve(mixed, joined, method=method, copy=True).obsm["proportions"])
    np.testing.assert_allclose(*results, atol=1e-4)


def unsorted_with_repeats(values):
    """Store every value as two entries, in descending order of columns."""
    csr = sparse.csr_matrix(values[:, ::-1])
    halves = np.column_stack([csr.data // 2, csr.data - csr.data // 2]).ravel()
    return sparse.csr_matrix((halves, np.repeat(values.shape[1] - 1 - csr.indices, 2), 2 * csr.indptr), values.shape)


FORMATS = [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_matrix, unsorted_with_repeats]


@settings(max_examples=12)
@given(seeds, st.sampled_from(FORMATS), st.sampled_from(["uint8", "int16", "int64", "uint32", "float64"]))
def test_format_and_dtype(method, seed, convert, dtype):
    originals, converted = data(seed), data(seed)
    for adata in converted:
        adata.X = convert(adata.to_df().to_numpy(dtype))
    assert_same(fit(*converted, method), fit(*originals, method))


@few
@given(seeds, st.integers(300, 5000), st.integers(1, 3))
def test_block_size_and_threads(method, seed, size, n_jobs):
    expected = fit(*data(seed), method)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local_source, "MEMORY_BLOCK_VALUES", size)
        assert_same(fit(*data(seed), method, n_jobs=n_jobs), expected)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_on_disk_in_small_blocks(method, convert, tmp_path, monkeypatch):
    monkeypatch.setattr(local_source, "DISK_BLOCK_VALUES", 1500)
    backed = []
    for name, adata in enumerate(data(0)):
        adata.X = convert(adata.to_df().to_numpy())
        adata.write_h5ad(tmp_path / f"{name}.h5ad")
        backed.append(ad.read_h5ad(tmp_path / f"{name}.h5ad", backed="r"))
    assert_same(fit(*backed, method), fit(*data(0), method))


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_views(method):
    parents = data(0)
    before = [toy.snapshot(adata) for adata in parents]
    views = [adata[:, 10:] for adata in parents]
    expected = fit(*(view.copy() for view in views), method)
    assert_same(fit(*views, method), expected)
    assert [toy.snapshot(adata) for adata in parents] == before
