import numpy as np
import pandas as pd
import pytest
import toy

import scadroit as sa

each_method = pytest.mark.parametrize("method", ["likelihood", "adroit", "nnls"])


def proportions(mixed, reference=None, **arguments):
    return sa.tl.deconvolve(mixed, reference, copy=True, **arguments).obsm["proportions"]


@each_method
@pytest.mark.parametrize("n_rows", [1, 12])
def test_known_mixtures_are_recovered(cells, method, n_rows):
    mixed = toy.mixtures(shares=n_rows)
    assert sa.tl.deconvolve(mixed, cells, method=method) is None
    assert toy.error(mixed) < (0.06 if method == "adroit" else 0.03)  # AdRoit weighs down genes that vary across rows
    assert mixed.obsm["proportions"].index.equals(mixed.obs_names)
    np.testing.assert_allclose(mixed.obsm["proportions"].sum(axis=1), 1)


@each_method
def test_fractions_of_cells_and_of_rna(method):
    means = toy.profiles(sizes=[4, 1, 1])
    cells, mixed = toy.cells(means), toy.mixtures(means, [[0.5, 0.5, 0]])
    sa.tl.adroit_reference(cells, "cell_type")
    np.testing.assert_allclose(proportions(mixed, cells, method=method), [[0.5, 0.5, 0]], atol=0.02)
    np.testing.assert_allclose(proportions(mixed, cells, method=method, fractions="rna"), [[0.8, 0.2, 0]], atol=0.02)
    sizes = pd.Series({"C": 1, "B": 1, "A": 16})
    np.testing.assert_allclose(proportions(mixed, cells, method=method, cell_sizes=sizes), [[0.2, 0.8, 0]], atol=0.02)


@each_method
def test_a_subset_of_types(cells, method):
    found = proportions(toy.mixtures(shares=[[0.3, 0, 0.7]]), cells, method=method, cell_types=["C", "A"])
    assert list(found.columns) == ["C", "A"]
    np.testing.assert_allclose(found, [[0.7, 0.3]], atol=0.02)


@each_method
@pytest.mark.parametrize("how", ["mask_obs", "in_tissue"])
def test_rows_left_out_are_nan_and_take_no_part(cells, bulk, method, how):
    keep = np.arange(bulk.n_obs) % 3 > 0
    expected = proportions(bulk[keep], cells, method=method)
    bulk.X[~keep] = bulk.X[~keep, ::-1]
    if how == "in_tissue":
        bulk.obs["in_tissue"] = keep.astype(int)
    found = proportions(bulk, cells, method=method, mask_obs=keep if how == "mask_obs" else None)
    assert found[~keep].isna().all(axis=None)
    pd.testing.assert_frame_equal(found[keep], expected)


@each_method
@pytest.mark.parametrize("how", ["genes", "mask_var"])
def test_genes_left_out_take_no_part(cells, bulk, method, how):
    keep = np.arange(bulk.n_vars) % 2 == 0
    arguments = {"method": method, how: list(bulk.var_names[keep]) if how == "genes" else keep}
    expected = proportions(bulk, cells, **arguments)
    bulk.X[:, ~keep] = bulk.X[:, ~keep][:, ::-1]
    pd.testing.assert_frame_equal(proportions(bulk, cells, **arguments), expected, atol=1e-6)


@each_method
def test_libraries_equal_separate_runs(cells, method):
    import anndata as ad

    slides = {name: toy.mixtures(shares=40, n_cells=3, platform=0.5, seed=seed) for seed, name in enumerate("xy")}
    both = ad.concat(slides, label="slide", index_unique="-")[np.random.default_rng(0).permutation(80)]
    found = proportions(both, cells, method=method, library_key="slide")
    for name, slide in slides.items():
        np.testing.assert_allclose(
            found.loc[slide.obs_names + f"-{name}"], proportions(slide, cells, method=method), atol=1e-5
        )


def test_copy_leaves_both_objects_alone(cells, bulk):
    before = toy.snapshot(bulk), toy.snapshot(cells)
    assert "proportions" in sa.tl.deconvolve(bulk, cells, copy=True).obsm
    assert (toy.snapshot(bulk), toy.snapshot(cells)) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reference": None}, "adroit_reference"),
        ({"method": "magic"}, "Choose from 'adroit'"),
        ({"method": "nnls", "options": {"ridge": 1}}, "has no option 'ridge'"),
        ({"reference_key": "fine"}, "no reference under the key 'fine'"),
        ({"cell_types": ["A", "Z"]}, "unknown cell types: 'Z'"),
        ({"cell_types": ["A"]}, "at least two"),
        ({"fractions": "mass"}, "'cells' or 'rna'"),
        ({"cell_sizes": {"A": 1, "B": 0}}, "no positive number for 'B', 'C'"),
        ({"layer": "nan"}, "NaN"),
        ({"layer": "negative"}, "negative"),
        ({"gene_symbols": "other"}, "Too few shared genes"),
        ({"library_key": "slide"}, "no column of .obs"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(cells, bulk, arguments, message):
    bulk.var["other"] = "x" + bulk.var_names
    for name, value in {"nan": np.nan, "negative": -1}.items():
        bulk.layers[name] = bulk.X.copy()
        bulk.layers[name][-1, -1] = value
    before = toy.snapshot(bulk)
    with pytest.raises(ValueError, match=message):
        sa.tl.deconvolve(bulk, **{"reference": cells} | arguments)
    assert toy.snapshot(bulk) == before
