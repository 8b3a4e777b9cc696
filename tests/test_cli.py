import csv
import re
import signal
import subprocess
import sys
from html.parser import HTMLParser

import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
import toy
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from spaceranger import write_run

import scadroit as sa
from scadroit._methods import METHODS
from scadroit._storage.stores import open_store
from scadroit.cli import main
from scadroit.cli._inputs import read_cell_sizes
from scadroit.cli._outputs import write_csv


def run(command):
    return CliRunner().invoke(main, command, catch_exceptions=False)


def succeed(command):
    result = run(command)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, cells, bulk):
    monkeypatch.chdir(tmp_path)
    toy.cells().write_h5ad("cells.h5ad")
    sa.get.reference(cells).write_h5ad("ref.h5ad")
    bulk.to_df().T.to_csv("bulk.csv")


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a small run's time."""
    monkeypatch.setattr("scadroit.cli._sections.as_png", lambda *_, **__: b"")


def proportions(name="proportions"):
    return pd.read_csv(f"out/{name}.csv", index_col=0)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in {"src", "href"}]

    def handle_data(self, data):
        self.text.append(data)


@pytest.mark.parametrize("mixtures", ["bulk.csv", "bulk.h5ad", "bulk.zarr", "bulk.h5mu --mod bulk", "run"])
def test_every_input_gives_the_result_of_python(mixtures, cells, bulk, tmp_path, request):
    bulk.write_h5ad("bulk.h5ad")
    bulk.write_zarr("bulk.zarr")
    mudata.MuData({"other": toy.cells(), "bulk": bulk.copy()}).write_h5mu("bulk.h5mu")
    if "." in mixtures and mixtures != "bulk.csv":
        request.getfixturevalue("no_figures")
    positions = write_run(tmp_path / "run", bulk, "hd")
    succeed("reference cells.h5ad --groupby cell_type --donors donor --out new.h5ad")
    succeed(f"deconvolve {mixtures} --reference new.h5ad --out out")
    if mixtures == "run":
        bulk.obsm["spatial"] = positions
    sa.tl.deconvolve(bulk, cells)
    pd.testing.assert_frame_equal(proportions(), bulk.obsm["proportions"], check_names=False, atol=1e-6)
    sa.tl.intervals(bulk)
    for name in ("proportions_lower", "proportions_upper"):
        pd.testing.assert_frame_equal(proportions(name), bulk.obsm[name], check_names=False, atol=1e-5)
    for name, values in proportions("fit").items():
        np.testing.assert_allclose(values, bulk.obs[f"proportions_{name}"], atol=1e-5)
    page = Page(tmp_path / "out" / "report.html")
    assert {"Gene matching", "Parameters", "Composition", "Intervals", "Fit", "Look-alike types"} <= set(page.text)
    assert ("Maps" in page.text) == (mixtures == "run")
    assert "img" in page.tags
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)


@pytest.mark.parametrize("option", ["--method nnls", "--no-intervals"])
@pytest.mark.usefixtures("no_figures")
def test_a_run_without_intervals_leaves_none_of_an_earlier_one(option, tmp_path):
    succeed("deconvolve bulk.csv -r ref.h5ad -o out")
    lower, estimate, upper = (proportions(f"proportions{end}").iloc[0, 0] for end in ("_lower", "", "_upper"))
    assert f"{estimate:.1%} ({lower:.1%} to {upper:.1%})" in Page(tmp_path / "out" / "report.html").text
    succeed(f"deconvolve bulk.csv -r ref.h5ad -o out {option}")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"proportions.csv", "fit.csv", "report.html"}
    assert "Intervals" not in Page(tmp_path / "out" / "report.html").text


@pytest.mark.usefixtures("no_figures")
def test_the_report_names_lookalikes_by_their_labels(tmp_path):
    cells = toy.cells()
    cells.obs["cell_type"] = cells.obs["cell_type"].astype(str)
    cells.obs.loc[(cells.obs["cell_type"] == "A") & (np.arange(cells.n_obs) % 2 == 0), "cell_type"] = "A/twin"
    cells.write_h5ad("cells.h5ad")
    succeed("reference cells.h5ad --groupby cell_type --out ref.h5ad")
    assert ".uns" not in succeed("deconvolve bulk.csv -r ref.h5ad -o out").stderr
    text = [part for part in Page(tmp_path / "out" / "report.html").text if part.strip()]
    assert text[text.index("A and A/twin") + 1] == f"{proportions()[['A', 'A/twin']].sum(axis=1).mean():.1%}"


@pytest.mark.usefixtures("no_figures")
def test_a_table_of_genes_by_types_is_a_reference(bulk, tmp_path):
    toy.profiles().T.to_csv("signature.tsv", sep="\t")
    succeed("deconvolve bulk.csv -r signature.tsv -o out")
    np.testing.assert_allclose(proportions(), bulk.obsm["truth"], atol=0.02)
    assert any(text.startswith("Shares of RNA") for text in Page(tmp_path / "out" / "report.html").text)


@pytest.mark.parametrize(
    "text", ["T cell,1.5\nB,3", "type;size\r\n\r\nT cell;1,5\r\nB;3\r\n", "\ufeffT cell\t1.5\nB\t3\n"]
)
def test_cell_sizes_are_read_however_they_are_saved(text, tmp_path):
    (tmp_path / "sizes.txt").write_bytes(text.encode())
    assert read_cell_sizes(tmp_path / "sizes.txt")[["T cell", "B"]].astype(float).tolist() == [1.5, 3]


def test_merged_types_are_reported_as_one_with_their_interval(bulk):
    assert "no figure" not in succeed("deconvolve bulk.csv -r ref.h5ad -o out --merge 'A/B=A,B'").stderr
    lower, estimate, upper = (proportions(f"proportions{end}")["A/B"] for end in ("_lower", "", "_upper"))
    np.testing.assert_allclose(estimate, 1 - bulk.obsm["truth"]["C"], atol=0.03)
    assert ((lower < estimate) & (estimate < upper)).all()


@pytest.mark.usefixtures("no_figures")
def test_options_reach_the_fit(cells, bulk, tmp_path):
    bulk.layers["counts"], bulk.X = bulk.X, np.log1p(bulk.X)
    bulk.obs["batch"], bulk.obs["keep"] = np.resize(["a", "b"], 12), np.arange(12) > 0
    bulk.write_h5ad("bulk.h5ad")
    (tmp_path / "sizes.csv").write_text("type,size\nA,1\nB,3\n")
    (tmp_path / "genes.txt").write_text("\n".join(bulk.var_names[:80]))
    succeed(
        "deconvolve bulk.h5ad -r ref.h5ad -o out --method adroit --option ridge=0.1 --layer counts --cell-types B,A "
        "--cell-sizes sizes.csv --genes genes.txt --library-key batch --mask-obs keep --threads 1"
    )
    options = {"cell_types": ["B", "A"], "cell_sizes": {"A": 1, "B": 3}, "genes": bulk.var_names[:80]}
    options |= {"layer": "counts", "library_key": "batch", "mask_obs": "keep", "options": {"ridge": 0.1}}
    sa.tl.deconvolve(bulk, cells, method="adroit", **options)
    pd.testing.assert_frame_equal(proportions(), bulk.obsm["proportions"], check_names=False, atol=1e-6)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_stores_stay_on_disk_with_their_layers_and_raw(kind, cells, tmp_path):
    logged = toy.cells()
    logged.raw, logged.layers["counts"], logged.X = logged.copy(), logged.X.toarray(), logged.X.log1p()
    getattr(logged, f"write_{kind}")(f"logged.{kind}")
    with open_store(tmp_path / f"logged.{kind}") as opened:
        assert isinstance(opened.X, ad.abc.CSRDataset)
        assert isinstance(opened.raw.X, ad.abc.CSRDataset)
        assert not isinstance(opened.layers["counts"], np.ndarray)
    command = f"reference logged.{kind} --groupby cell_type --out new.h5ad"
    assert run(command).stderr.endswith("use --layer counts. Or use --use-raw.\n")
    for flag in ("--layer counts", "--use-raw"):
        succeed(f"{command} {flag}")
        np.testing.assert_allclose(ad.read_h5ad("new.h5ad").varm["adroit_mean"], cells.varm["adroit_mean"])


def test_labels_in_the_global_obs_of_an_h5mu(cells):
    unlabelled = toy.cells()
    unlabelled.obs = unlabelled.obs[[]]
    mdata = mudata.MuData({"protein": unlabelled[::-1, :5].copy(), "rna": unlabelled})
    mdata.obs["cluster"] = cells.obs["cell_type"]
    mdata.write_h5mu("cells.h5mu")
    succeed("reference cells.h5mu --groupby cluster --mod rna --out new.h5ad")
    np.testing.assert_allclose(ad.read_h5ad("new.h5ad").varm["adroit_mean"], cells.varm["adroit_mean"])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("reference cells.h5ad --groupby celltype -o out", "--groupby celltype is no column.*'cell_type'"),
        ("reference bulk.csv --groupby cell_type -o out", "no h5ad, h5mu or zarr"),
        ("reference cut.h5ad --groupby cell_type -o out", "incomplete"),
        ("reference cells.h5ad --groupby cell_type -o ./cells.h5ad", "overwrite the input"),
        ("reference cells.h5ad --groupby cell_type -o link.h5ad", "overwrite the input"),
        ("reference cells.h5ad --groupby cell_type -o bulk.h5ad", "holds cells or samples"),
        ("reference cells.h5ad --groupby cell_type -o bulk.csv", "no reference, and would be lost"),
        ("reference cells.h5ad --groupby cell_type -o new.csv", "saved as h5ad"),
        ("reference cells.h5ad --groupby cell_type -o bulk.csv/ref.h5ad", "cannot be written"),
        ("deconvolve proportions.csv -r ref.h5ad -o .", "overwrite the input"),
        ("deconvolve bulk.zarr -r ref.h5ad -o bulk.zarr/X", "overwrite the input"),
        ("deconvolve bulk.csv -r cells.h5ad -o out", "No reference.*'scadroit reference CELLS"),
        ("deconvolve bulk.csv -r ref.h5ad -o out --formula age", "Add --samples"),
        ("deconvolve bulk.csv -r ref.h5ad -o out --calls --method nnls", "needs the default method"),
        ("deconvolve bulk.csv -r ref.h5ad -o out --method best", "--method best is unknown"),
        ("deconvolve bulk.csv -r ref.h5ad -o out --cell-types A,Z", "--cell-types names unknown cell types: 'Z'"),
        ("deconvolve bulk.csv -r ref.h5ad -o out --genes-in columns", "transposed.*--genes-in rows"),
        ("deconvolve bulk.csv -r ref.h5ad -o out --encoding utf-16", "--encoding cp1252"),
        ("deconvolve . -r ref.h5ad -o out", "Space Ranger"),
    ],
)
def test_errors_are_one_line_and_touch_nothing(command, message, bulk, tmp_path):
    bulk.write_h5ad("bulk.h5ad")
    bulk.write_zarr("bulk.zarr")
    (tmp_path / "link.h5ad").symlink_to("cells.h5ad")
    (tmp_path / "cut.h5ad").write_bytes((tmp_path / "cells.h5ad").read_bytes()[:9000])
    (tmp_path / "proportions.csv").write_bytes((tmp_path / "bulk.csv").read_bytes())

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before, result = contents(), run(command)
    assert result.exit_code != 0
    assert re.fullmatch(f"Error: .*{message}.*\n", result.stderr)
    assert not re.search(r"\w=|scadroit\.", result.stderr)
    assert contents() == before


def test_labels_stay_text(bulk, tmp_path):
    labels = ["<script>alert(1)</script>", "=SUM(A1)", "γδ T, $x^$ {{7*7}}"]
    cells = toy.cells(toy.profiles(labels))
    cells.write_h5ad("cells.h5ad")
    bulk.obs_names = ["@cmd", "<b>bold", "-1", *bulk.obs_names[3:]]
    bulk.write_h5ad("bulk.h5ad")
    succeed("reference cells.h5ad --groupby cell_type --out ref.h5ad")
    succeed("deconvolve bulk.h5ad -r ref.h5ad -o out")
    assert list(proportions()) == [labels[0], "'=SUM(A1)", labels[2]]
    assert list(proportions().index[:3]) == ["'@cmd", "<b>bold", "-1"]
    page = Page(tmp_path / "out" / "report.html")
    assert {*labels, "<b>bold"} <= set(page.text)
    assert not page.tags & {"script", "b"}
    assert "img" in page.tags


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), min_size=1, max_size=3))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_text_survives_in_a_table(tmp_path, names):
    table = pd.DataFrame({"p": 1.5e-300, "gap": np.nan, "type": pd.Categorical(names)}, names)
    write_csv(table, tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["sample", "p", "gap", "type"]
    for name, row in zip(names, rows, strict=True):
        assert row in [[cell, "1.5e-300", "", cell] for cell in (name, f"'{name}")]
        assert not row[0].startswith(("=", "@"))


def test_warnings_reach_the_terminal_and_the_report(bulk, tmp_path):
    bulk.X[0] = 0
    bulk.obsm["spatial"] = np.zeros((12, 1))
    bulk.write_h5ad("bulk.h5ad")
    said = succeed("deconvolve bulk.h5ad -r ref.h5ad -o out").stderr
    for place in (said, "".join(Page(tmp_path / "out" / "report.html").text)):
        assert "1 of 12 rows have no counts" in place
        assert "has no figure" in place
    assert proportions().iloc[0].isna().all()


KILLED_WHILE_WRITING = """
import os, sys
from pathlib import Path
from scadroit.cli._outputs import write_all
from scadroit.cli._errors import plain_errors
from scadroit.cli import main

def half(path):
    path.write_text("half")
    os.kill(os.getpid(), int(sys.argv[1]))

with main.make_context("scadroit", ["demo"]), plain_errors():
    write_all({Path("out/proportions.csv"): lambda path: path.write_text("new"), Path("out/report.html"): half})
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_kill_leaves_the_old_outputs_whole(name, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "proportions.csv").write_text("old")
    number = getattr(signal, name)
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, str(number.value)], check=False)
    assert killed.returncode in {-number, 128 + number}
    left = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert {name: text for name, text in left.items() if not name.endswith(".part")} == {"proportions.csv": "old"}
    assert name == "SIGKILL" or len(left) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_is_one_line_and_leaves_the_old_reference(tmp_path):
    import resource

    before, limits = {path: path.read_bytes() for path in tmp_path.iterdir()}, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        result = run("reference cells.h5ad --groupby cell_type -o ref.h5ad")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.exit_code, result.stderr) == (1, "Error: File too large: ref.h5ad\n")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_labels_that_the_terminal_cannot_encode_are_escaped():
    toy.cells(toy.profiles(["β cell", "B"])).write_h5ad("cells.h5ad")
    result = CliRunner(charset="cp1252").invoke(main, "reference cells.h5ad --groupby cell_type -o ref.h5ad")
    assert result.exit_code == 0
    assert r"\u03b2 cell" in result.stdout


def test_help_imports_no_science_and_lists_every_method():
    command = [sys.executable, "-X", "importtime", "-m", "scadroit", "deconvolve", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(numpy|pandas|anndata|numba|matplotlib)$", result.stderr, re.MULTILINE)
    assert all(method in result.stdout for method in METHODS)


def test_demo(tmp_path):
    said = succeed("demo --out out").stdout
    estimate = pd.read_csv("out/bulk_proportions.csv", index_col=0)
    error = (estimate - sa.datasets.pancreas_bulk().obsm["truth"]).abs().mean(axis=None)
    assert f"bulk samples: mean absolute error {error:.3f}" in said
    assert error < 0.03
    assert (tmp_path / "out" / "pie_map.png").read_bytes().startswith(b"\x89PNG")
