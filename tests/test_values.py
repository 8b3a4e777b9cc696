import anndata as ad
import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import scadroit as sa
from scadroit._blocks.survey import survey_rows
from scadroit._inputs.values import Expression


def check(values):
    expression = Expression(ad.AnnData(values), None, use_raw=False, call="")
    expression.check(expression.rows(np.arange(len(values)), 1).stack(survey_rows))


def per(values, total):
    return values / values.sum(axis=1, keepdims=True) * total


def transcriptomes(depth):
    rng = np.random.default_rng(0)
    counts = rng.poisson(per(rng.lognormal(0, 2.2, 12_000) * rng.lognormal(0, 0.4, (6, 12_000)), depth)).astype(float)
    return counts, per(counts / rng.lognormal(0, 0.7, 12_000), 1e6)


def quantile_normalized(values):
    return np.sort(values).mean(axis=0)[values.argsort().argsort()]


LOGS = {
    "log1p of counts": lambda counts, tpm: np.log1p(counts),
    "scanpy": lambda counts, tpm: np.log1p(per(counts, 1e4)),
    "scanpy on TPM": lambda counts, tpm: np.log1p(tpm / 100),
    "log2 TPM": lambda counts, tpm: np.log2(tpm + 1),
    "log10 TPM": lambda counts, tpm: np.log10(tpm + 1),
    "rounded": lambda counts, tpm: np.log2(tpm + 1).round(2),
    "voom": lambda counts, tpm: np.log2(per(counts + 0.5, 1e6)),
    "vst": lambda counts, tpm: 2 * np.arcsinh(np.sqrt(0.05 * counts)) / np.log(2) + 2.3,
    "quantiles": lambda counts, tpm: quantile_normalized(np.log2(tpm + 1)),
}
LINEAR = {
    "counts": lambda counts, tpm: counts,
    "shares": lambda counts, tpm: per(counts, 1),
    "percent": lambda counts, tpm: per(counts, 100),
    "hundredths of counts": lambda counts, tpm: counts / 100,
    "TPM": lambda counts, tpm: tpm,
    "rounded TPM": lambda counts, tpm: tpm.round(2),
    "small TPM": lambda counts, tpm: tpm / tpm.max() * 12,
    "decontaminated": lambda counts, tpm: counts * np.random.default_rng(1).uniform(0.8, 1, counts.shape),
}


@pytest.fixture(scope="module", params=[5e3, 2e7, "bulk_newman_blood", "bulk_fadista_islets", "pbmc3k"])
def measured(request):
    """Counts and TPM, and the parts of them that users keep: all, the most variable genes, or one sample."""
    if isinstance(request.param, str):
        if not (path := toy.SHARED / "data" / f"{request.param}.h5ad").exists():
            pytest.skip("needs the real data in ../shared")
        counts = ad.read_h5ad(path)[:12].to_df().to_numpy(float)
        tpm = per(counts / np.random.default_rng(0).lognormal(0, 0.7, counts.shape[1]), 1e6)
    else:
        counts, tpm = transcriptomes(request.param)
    variable = np.argsort(-tpm.var(axis=0) / (tpm.mean(axis=0) + 1))
    return (counts, tpm), [np.s_[:], np.s_[:, variable[:2000]], np.s_[:, variable[:200]], np.s_[:1]]


@pytest.mark.parametrize("kind", LOGS)
def test_logs_are_refused(measured, kind):
    values = LOGS[kind](*measured[0])
    for part in measured[1]:
        with pytest.raises(ValueError, match="linear scale"):
            check(values[part])


@pytest.mark.parametrize("kind", LINEAR)
def test_linear_values_pass_at_any_scale(measured, kind):
    values = LINEAR[kind](*measured[0])
    for part in measured[1]:
        check(values[part])


BENT = {
    "rounded logs": lambda counts: np.rint(np.log1p(counts)),
    "rounded log2": lambda counts: np.rint(np.log2(counts + 1)),
    "roots": np.sqrt,
    "cube roots": np.cbrt,
    "arcsinh": np.arcsinh,
    "a floor": lambda counts: counts + np.ceil(counts.mean(axis=1, keepdims=True)),
}


@pytest.mark.parametrize("kind", BENT)
@pytest.mark.parametrize("depth", [5e3, 2e6])
def test_counts_bent_in_any_way_are_refused(depth, kind):
    with pytest.raises(ValueError, match="linear scale"):
        check(BENT[kind](transcriptomes(depth)[0]))


def test_bent_tpm_is_told_by_its_range_against_the_reference():
    rng = np.random.default_rng(0)
    means = pd.DataFrame(per(rng.lognormal(0, 2, 8000) * rng.lognormal(0, 0.5, (3, 8000)), 5000), toy.TYPES).add_prefix(
        "G"
    )
    cells, mixed = sa.tl.adroit_reference(toy.cells(means, 30), "cell_type", copy=True), toy.mixtures(means, 3, 2000)
    tpm = per(mixed.X / rng.lognormal(0, 0.5, 8000), 1e6)
    for values in (np.sqrt(tpm), tpm + 80 * rng.lognormal(0, 0.3, tpm.shape), tpm.argsort().argsort()):
        mixed.X = values
        with pytest.raises(ValueError, match=r"of their range in the reference.*linear scale"):
            sa.tl.deconvolve(mixed, cells, method="nnls")
    mixed.X = tpm
    assert sa.tl.deconvolve(mixed, cells, method="nnls", copy=True).obsm["proportions"].notna().all(axis=None)


def test_a_few_negative_values_point_to_batch_correction(cells, bulk):
    bulk.X[2, :3] = -0.4
    with pytest.raises(ValueError, match=r"as after batch correction.*Load the counts as they were before"):
        sa.tl.deconvolve(bulk, cells)


def test_a_logged_batch_among_linear_ones_is_refused():
    counts, tpm = transcriptomes(2e7)
    for linear in (counts, tpm):
        with pytest.raises(ValueError, match="log-transformed"):
            check(np.vstack([linear, np.log2(tpm[:1] + 1)]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("last_step", ["log1p", "subset", "scale", "scale_sparse", "normalize_again"])
@pytest.mark.parametrize("kept_in", ["layer='counts'", "use_raw=True", None])
def test_the_scanpy_pipeline_is_stopped_with_the_call_that_works(last_step, kept_in):
    import scanpy as sc

    cells = sa.datasets.pancreas_cells()[::3].copy()
    expected = cells.to_df().groupby(cells.obs["cell_type"]).mean().T
    if kept_in == "use_raw=True":
        cells.raw = cells.copy()
    elif kept_in:
        cells.layers["counts"] = cells.X.copy()
    sc.pp.normalize_total(cells)
    sc.pp.log1p(cells)
    if kept_in != "use_raw=True":
        cells.raw = cells  # logs, as in the tutorial
    if last_step == "subset":
        sc.pp.highly_variable_genes(cells, n_top_genes=300, subset=True)
    elif last_step == "normalize_again":
        sc.pp.normalize_total(cells, target_sum=1e4)
    elif last_step != "log1p":
        sc.pp.scale(cells, zero_center=last_step == "scale")

    before = toy.snapshot(cells)
    with pytest.raises(ValueError, match="linear scale") as refusal:
        sa.tl.adroit_reference(cells, "cell_type")
    assert toy.snapshot(cells) == before
    if kept_in is None:
        assert "No layer and no .raw holds counts" in str(refusal.value)
        return
    assert str(refusal.value).endswith(f"scadroit.tl.adroit_reference(data, 'cell_type', ..., {kept_in}).")
    sa.tl.adroit_reference(cells, "cell_type", **({"use_raw": True} if "raw" in kept_in else {"layer": "counts"}))
    means = sa.get.reference(cells).varm["adroit_mean"]
    np.testing.assert_allclose(means, expected.loc[means.index], rtol=1e-4)


def test_marks_of_scanpy_do_not_outlive_the_logs(cells, bulk):
    bulk.uns["log1p"], bulk.var["mean"], bulk.var["std"] = {"base": None}, 1.0, 1.0
    tpm = per(bulk.X / np.random.default_rng(0).lognormal(0, 0.1, toy.N_GENES), 1e6)
    for values in (bulk.X, per(bulk.X, 1e4), tpm):
        bulk.X = values
        sa.tl.deconvolve(bulk, cells)
        assert toy.error(bulk) < 0.05


def test_a_linear_layer_is_offered_if_there_are_no_counts(cells, bulk):
    bulk.layers["tpm"], bulk.layers["log"], bulk.X = per(bulk.X, 1e6), np.log1p(bulk.X), np.log2(bulk.X + 1)
    with pytest.raises(ValueError, match=r"also has linear values: .*layer='tpm'\)\.$"):
        sa.tl.deconvolve(bulk, cells)


def test_numbers_stored_as_objects_are_read_and_text_is_refused(cells, bulk):
    bulk.X = bulk.X.astype(object)
    sa.tl.deconvolve(bulk, cells)
    assert toy.error(bulk) < 0.03
    bulk.X[:, 0] = "INS"
    with pytest.raises(ValueError, match="not numbers"):
        sa.tl.deconvolve(bulk, cells)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_missing_values_are_refused(cells, bulk, value):
    bulk.X[3, 7] = value
    with pytest.raises(ValueError, match="NaN or infinite values in 1 of 12 rows"):
        sa.tl.deconvolve(bulk, cells)


@pytest.mark.filterwarnings("ignore:.*no counts")
@given(st.sampled_from([1e-3, 0.37, 1, 100, 1e4, 123_456.7, 1e8]), st.sampled_from([0.005, 1, 500]), st.booleans())
def test_the_scale_of_a_normalised_table_changes_nothing(scale, n_cells, as_tpm):
    cells = sa.tl.adroit_reference(toy.cells(n_per_type=30), "cell_type", copy=True)
    mixed = toy.mixtures(n_cells=n_cells)
    values = mixed.X / np.random.default_rng(0).lognormal(0, 0.3 * as_tpm, toy.N_GENES)
    results = []
    for total in (1e6, scale):
        mixed.X = per(values, total)
        results.append(sa.tl.deconvolve(mixed, cells, copy=True).obsm["proportions"])
    np.testing.assert_allclose(*results, atol=1e-4)


def test_a_column_of_barcodes_is_refused_before_any_value_is_read():
    cells = ad.AnnData(sparse.csr_matrix((20_000, 5)), pd.DataFrame(index=[f"c{i}" for i in range(20_000)]))
    cells.obs["barcode"], cells.obs["cell_type"] = cells.obs_names, np.resize(toy.TYPES, 20_000)
    with pytest.raises(ValueError, match="20,000 different values, and the limit is 500"):
        sa.tl.adroit_reference(cells, "barcode")
    with pytest.raises(ValueError, match="the limit is 10,000 donors"):
        sa.tl.adroit_reference(cells, "cell_type", sample_key="barcode")
