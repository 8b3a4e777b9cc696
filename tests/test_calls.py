"""Calls of one or two types, spill-over, purified counts, and their map."""

from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import anndata as ad
import dask.array as da
import figures
import mudata
import numpy as np
import pandas as pd
import pytest
import toy
from figures import closed  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from scipy import sparse
from scipy.special import softmax

import scadroit as sa
from scadroit._blocks import local_source
from scadroit._blocks.block import as_block
from scadroit._model.call_settings import CallSettings
from scadroit._model.hypotheses import Scoring, posterior, score_rows, summarize
from scadroit._storage.calls import COLUMNS
from scadroit._storage.models import FittedMixtures
from scadroit.datasets._segmented import segment_badly
from scadroit.tl import _call_types

SLOTS = [f"proportions_{name}" for name in COLUMNS]
pytestmark = pytest.mark.filterwarnings("ignore:These genes at this depth", "ignore:A typical row has too few")


def section(means=None, n=150, seed=3, **faults):
    """Toy cells at random places, badly segmented."""
    cells, rng = toy.cells(means, n, seed=seed), np.random.default_rng(seed)
    cells.obsm["spatial"] = rng.random((cells.n_obs, 2))
    return segment_badly(cells, rng, **{"capture": 0.15, "joined": 0.3, "spill": 0} | faults)


def fitted(rows, means=None, **options):
    reference = toy.cells(means)
    sa.tl.adroit_reference(reference, "cell_type")
    sa.tl.deconvolve(rows, reference, **options)
    return rows


@cache
def _called():
    return sa.tl.call_types(fitted(section()), copy=True)


@pytest.fixture
def called():
    return _called().copy()


def right(rows):
    table = rows.obs[["cell_type", "second_type", *SLOTS[:2]]].astype(object).fillna("").to_numpy()
    return np.array([set(row[:2]) == set(row[2:]) for row in table])


def assert_same_calls(found, expected):
    pd.testing.assert_frame_equal(
        pd.DataFrame({name: np.asarray(found.obs[name]) for name in SLOTS}),
        pd.DataFrame({name: np.asarray(expected.obs[name]) for name in SLOTS}),
        atol=2e-3,
    )


@given(st.integers(0, 1000), st.integers(2, 5), st.sampled_from([0, 0.1, 0.6]))
def test_the_posterior_is_that_of_enumerating_every_hypothesis(seed, n, most_spill):
    rng, single = np.random.default_rng(seed), partial(np.ascontiguousarray, dtype=np.float32)
    profiles, spill = rng.dirichlet(np.ones(40), n), most_spill * rng.random(n) / n
    counts, groups, pair_priors = rng.poisson(0.5, 40), rng.integers(3, size=n), rng.normal(size=(n, n, 2))
    pair_priors += pair_priors.transpose(1, 0, 2)[..., ::-1]
    singlet_priors, levels, splits = rng.normal(size=(n, 2)), [1, 3], [0.3, 0.7]
    hypotheses = [(k, k, 1, levels[t], singlet_priors[k, t]) for k in range(n) for t in range(2)]
    hypotheses += [(a, b, splits[t], 1, pair_priors[a, b, t]) for a, b in combinations(range(n), 2) for t in range(2)]
    scores = []
    for a, b, split, level, prior in hypotheses:
        stray = level * spill / max(level * spill.sum() / 0.5, 1)
        means = (1 - stray.sum()) * (split * profiles[a] + (1 - split) * profiles[b]) + stray @ profiles
        scores.append(prior + 0.9 / (1 + counts.sum() / 50) * counts @ np.log(means))
    names = [frozenset(groups[[a, b]]) for a, b, *_ in hypotheses]
    expected = pd.Series(softmax(np.array(scores) / 1.5)).groupby(pd.Series(names), sort=False).sum()

    scoring = Scoring(*map(single, (profiles, singlet_priors, levels, pair_priors, splits)), 0.9, 50.0, 0.5, n - 1)
    scored = score_rows(as_block(counts[None], np.arange(1)), scoring, single(spill[None]))
    found = summarize(posterior(scored, 0.5, 1e-9), groups, 3, 3)
    assert found.confidence[0] == pytest.approx(expected.max(), abs=1e-3)
    assert expected.to_dict()[frozenset(found.calls[0])] == pytest.approx(expected.max(), abs=1e-3)
    present = [sum(chance for name, chance in expected.items() if group in name) for group in range(3)]
    np.testing.assert_allclose(found.present[0], present, atol=1e-3)


def test_singlets_and_doublets_are_named(called):
    obs = called.obs
    assert right(called).mean() > 0.97
    assert (obs["proportions_class"] == "doublet").sum() == pytest.approx(obs["second_type"].notna().sum(), abs=8)
    assert obs["proportions_second"][obs["proportions_class"] == "singlet"].isna().all()
    shares = called.obsm["proportions"][obs["proportions_second"].notna()]
    assert (shares.idxmax(axis=1) == obs["proportions_first"][shares.index]).mean() > 0.9


def test_confidence_follows_the_share_that_is_right_in_shallow_rows():
    rows = sa.tl.call_types(fitted(section(n=400, capture=0.004)), copy=True)
    confidence, hit = rows.obs["proportions_confidence"].fillna(0).to_numpy(), right(rows)
    assert 0.5 < hit.mean() < 0.9
    assert -0.2 < confidence.mean() - hit.mean() < 0  # it allows for wrong labels, which toy cells lack
    assert hit[confidence > 0.7].mean() > hit[confidence < 0.6].mean() + 0.15


@pytest.mark.parametrize("difference", [0, 0.04])
def test_look_alikes_are_uncertain_and_keep_their_coarse_class(difference):
    means = toy.profiles()
    means.loc["C"] = means.loc["B"] * np.random.default_rng(0).lognormal(0, difference, means.shape[1])
    rows = fitted(section(means, joined=0, capture=0.05), means)
    sa.tl.call_types(rows)
    alike = rows.obs[rows.obs["cell_type"] != "A"]
    assert (alike["proportions_class"] == "uncertain").mean() > 0.6
    assert set(alike["proportions_coarse"]) in ({"B or C"}, {"C or B"})
    assert alike["proportions_coarse_confidence"].mean() > 0.95
    sa.tl.call_types(rows, coarse={"late": ["B", "C"]})
    assert (rows.obs["proportions_coarse"] == np.where(rows.obs["cell_type"] == "A", "A", "late")).all()


def test_a_merged_result_is_called_at_its_own_level(called):
    sa.tl.merge_types(called, {"late": ["B", "C"]}, key_added="broad")
    sa.tl.call_types(called, key="broad")
    sa.tl.purify(called, key="broad")
    truth = called.obs[["cell_type", "second_type"]].astype(object).replace({"B": "late", "C": "late"})
    found = called.obs[["broad_first", "broad_second"]]
    names = [table.apply(lambda row: set(row.dropna()), axis=1) for table in (truth, found)]
    assert (names[0] == names[1]).mean() > 0.97
    late = (names[0] == {"late"}).to_numpy()
    assert called.layers["purified"][late].sum() > 0.97 * called.X[late].sum()


def test_a_cell_of_an_unknown_component_gets_no_confident_type(called, monkeypatch):
    libraries = FittedMixtures.libraries

    def forgetting_c(fit):
        for positions, rows, model in libraries(fit):
            yield positions, rows, replace(model, to_types=model.to_types * [1, 1, 0])

    monkeypatch.setattr(FittedMixtures, "libraries", forgetting_c)
    sa.tl.call_types(called)
    holds = (called.obs["cell_type"] == "C") | (called.obs["second_type"] == "C")
    alone = (holds & called.obs["second_type"].isna()).to_numpy()
    assert (called.obs["proportions_class"][holds] == "uncertain").mean() > 0.97
    assert (called.obs["proportions_coarse"][alone] == "unknown").all()
    assert right(called)[~holds].mean() > 0.97
    sa.tl.purify(called)
    assert called.layers["purified"][alone].sum() > 0.95 * called.X[alone].sum()


def test_neighbours_explain_spill_over_only_where_they_are_real():
    rows = fitted(section(joined=0, spill=0.4))
    with_them, without = (sa.tl.call_types(rows, spatial_key=key, copy=True) for key in ("spatial", None))
    assert 1 - right(with_them).mean() < 0.5 * (1 - right(without).mean())
    assert with_them.uns["proportions"]["calls"]["spill_over"][0] == pytest.approx(0.4 / 1.4, abs=0.1)
    sa.tl.purify(with_them)
    markers = (rows.obs["cell_type"] != "A").to_numpy(), slice(20)
    assert with_them.layers["purified"][markers].sum() < 0.5 * rows.X[markers].sum()
    rows.obsm["spatial"] = np.random.default_rng(0).permutation(rows.obsm["spatial"])
    assert sa.tl.call_types(rows, copy=True).uns["proportions"]["calls"]["spill_over"][0] < 0.05


def test_libraries_are_called_as_on_their_own():
    parts = {str(seed): section(n=60, seed=seed, spill=0.2) for seed in (3, 4)}
    parts["4"].X = sparse.csr_matrix(parts["4"].X.multiply(1 + np.arange(toy.N_GENES) % 3), dtype=np.float32)
    joined = fitted(ad.concat(parts, label="slide", index_unique="-"), library_key="slide")
    sa.tl.call_types(joined)
    for name, part in parts.items():
        assert_same_calls(joined[joined.obs["slide"] == name], sa.tl.call_types(fitted(part), copy=True))


def test_the_order_of_rows_and_the_threads_change_nothing(called, monkeypatch):
    monkeypatch.setattr(_call_types, "CallSettings", partial(CallSettings, sample_rows=200))
    backwards = sa.tl.call_types(called[::-1].copy(), n_jobs=1, copy=True)
    assert_same_calls(backwards[::-1], sa.tl.call_types(called, n_jobs=3, copy=True))


@pytest.mark.parametrize("how", ["dense", "backed", "lazy", "dask", "mudata"])
def test_every_form_gives_the_same_calls_and_counts(called, how, tmp_path, monkeypatch):
    monkeypatch.setattr(local_source, "DISK_BLOCK_VALUES", 20_000)
    expected = sa.tl.purify(called, copy=True)
    called.obs = called.obs.drop(columns=SLOTS)
    if how in {"backed", "lazy"}:
        called.write_h5ad(path := tmp_path / "rows.h5ad")
        called = ad.read_h5ad(path, backed="r") if how == "backed" else ad.experimental.read_lazy(path)
    elif how != "mudata":
        called.X = called.X.toarray() if how == "dense" else da.from_array(called.X, (170, 200), asarray=False)
    data = mudata.MuData({"rna": called}) if how == "mudata" else called
    sa.tl.call_types(data)
    sa.tl.purify(data)
    assert_same_calls(called, expected)
    values = called.layers["purified"]
    assert isinstance(values, da.Array) == (how in {"dask", "lazy"})
    assert abs(da.compute(values)[0] - expected.layers["purified"]).max() < 0.01


def test_purified_doublets_are_closer_to_their_first_cell_and_singlets_stay(called):
    raw = called.X.toarray()
    sa.tl.purify(called)
    pure, own = called.layers["purified"].toarray(), called.layers["own"].toarray()
    doublets = (called.obs["second_type"].notna() & (called.obs["proportions_first"] == called.obs["cell_type"])).values
    assert np.linalg.norm((pure - own)[doublets]) < 0.5 * np.linalg.norm((raw - own)[doublets])
    singlets = called.obs["second_type"].isna().to_numpy()
    assert pure[singlets].sum() > 0.97 * raw[singlets].sum()
    assert ((pure >= 0) & (pure <= raw)).all()
    np.testing.assert_array_equal(called.X.toarray(), raw)


def test_rows_without_an_estimate_have_no_call_and_keep_their_counts(tmp_path):
    rows = section(n=40)
    rows.obsm["spatial"][20] = np.nan
    sa.tl.call_types(fitted(rows, mask_obs=np.arange(rows.n_obs) >= 5))
    sa.tl.purify(rows)
    rows = toy.reopened(rows, tmp_path)
    assert rows.obs[SLOTS][:5].isna().all(axis=None)
    assert right(rows)[5:].mean() > 0.95
    assert (rows.layers["purified"][:5] != rows.X[:5]).nnz == 0
    assert right(sa.tl.call_types(rows[[7]].copy(), copy=True)).all()


def test_a_result_of_the_first_format_is_called_under_its_own_labels():
    mixed = ad.read_h5ad(Path(__file__).with_name("formats") / "result_1.h5ad")
    mixed.X = toy.mixtures(toy.profiles().iloc[:, :80], np.eye(3)[np.arange(mixed.n_obs) % 3], n_cells=1).X
    sa.tl.call_types(mixed)
    sa.tl.purify(mixed)
    assert list(mixed.obs["proportions_first"][:3]) == ["A", "B/b", "C"]


def test_a_new_fit_deletes_the_calls(called):
    joined = ad.concat([called[:100], called[100:]])
    for rows in (called, joined):
        assert not set(SLOTS) & set(fitted(rows).obs)


def test_spots_of_many_cells_are_warned_of():
    means = toy.profiles("ABCDEF")
    with pytest.warns(UserWarning, match="spots of many cells"):
        sa.tl.call_types(fitted(toy.mixtures(means, 30, n_cells=10), means))


def drop_calls(rows):
    rows.obs = rows.obs.drop(columns=SLOTS)


def own_column(rows):
    drop_calls(rows)
    rows.obs["proportions_class"] = "mine"


def rename_types(rows):
    rows.obs["proportions_first"] = rows.obs["proportions_first"].cat.rename_categories(str.lower)


@pytest.mark.parametrize(
    ("change", "call", "message"),
    [
        (None, partial(sa.tl.call_types, min_confidence=60), "no probability"),
        (None, partial(sa.tl.call_types, coarse={"x": ["A", "Z"]}), "unknown cell types"),
        (None, partial(sa.tl.call_types, coarse={"x": ["A"], "y": ["A", "B"]}), "in two groups"),
        (None, partial(sa.tl.call_types, spatial_key="xy"), "no coordinates"),
        (partial(fitted, method="nnls"), sa.tl.call_types, "default method"),
        (own_column, sa.tl.call_types, "already has 'proportions_class'"),
        (None, partial(sa.tl.purify, key_added="own"), "already holds something else"),
        (sa.tl.purify, partial(sa.tl.purify, layer="purified"), "are to be purified"),
        (rename_types, sa.tl.purify, "before renaming"),
        (drop_calls, sa.tl.purify, "call_types first"),
        (drop_calls, sa.pl.spatial_calls, "call_types first"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(called, change, call, message):
    if change:
        change(called)
    before, obs = toy.snapshot(called), called.obs.copy()
    with pytest.raises(ValueError, match=message):
        call(called)
    assert toy.snapshot(called) == before
    pd.testing.assert_frame_equal(called.obs, obs)


def placed_calls(positions, first, second=None, confidence=0.9):
    rows = figures.slide(positions, [1, 0, 0])
    kinds = np.where(np.array(confidence) < 0.6, "uncertain", "singlet")
    for name, values in zip(SLOTS, [first, second, confidence, kinds, first, 0.9], strict=True):
        rows.obs[name] = values
    return rows


def test_the_map_shows_types_doublets_and_uncertain_cells():
    places = np.array([[0, 0], [10, 0], [0, 10], [10, 10.0]])
    rows = placed_calls(places, list("ABCC"), [None, "A", None, None], [0.9, 0.9, 0.9, 0.3])
    ax = sa.pl.spatial_calls(rows, palette=figures.PRIMARIES, show=False)
    seen = figures.colors_at(ax, [*places, [13.5, 0]])
    np.testing.assert_allclose(seen, [to_rgb(c) for c in ("red", "red", "blue", "#c8c8c8", "lime")], atol=0.02)
    assert figures.legend_labels(ax) == ["A (1)", "B (1)", "C (1)", "uncertain (1)"]
    ax = sa.pl.spatial_calls(rows, coarse=True, min_confidence=0.6, show=False)
    assert figures.legend_labels(ax) == ["A (1)", "B (1)", "C (2)"]


def test_cells_too_small_to_see_keep_the_legend_s_colours_and_rare_types_can_be_found():
    rng = np.random.default_rng(0)
    places = rng.random((30_000, 2))
    first = np.where((places[:, 0] < 0.5) == (rng.random(len(places)) < 0.9), "A", "B")
    first[0], places[0] = "C", 0.25
    draw = partial(sa.pl.spatial_calls, placed_calls(places, first), palette=figures.PRIMARIES, panel_size=(0.6, 0.6))
    left = figures.colors_at(draw(show=False), rng.uniform(0.05, 0.45, (200, 2)))
    assert (abs(left - to_rgb("red")).max(axis=1) < 0.05).mean() > 0.95
    assert len(figures.pixels_of(draw(cell_types="C", show=False), "blue"))
