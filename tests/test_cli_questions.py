"""Sample sheets, tests and calls on the command line."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import toy
from click.testing import CliRunner

import scadroit as sa
from scadroit._inputs.containers import Target
from scadroit.cli import main
from scadroit.cli._report import _composition
from scadroit.cli._samples import attach_sheet


def deconvolve(options):
    return CliRunner().invoke(main, f"deconvolve -r ref.h5ad -o out {options}", catch_exceptions=False)


@pytest.fixture
def folder(tmp_path, monkeypatch, cells):
    monkeypatch.chdir(tmp_path)
    sa.get.reference(cells).write_h5ad("ref.h5ad")
    return tmp_path


def attached(tmp_path, text, names, **obs):
    (tmp_path / "sheet.csv").write_text(text, encoding="utf-8")
    adata = ad.AnnData(obs=pd.DataFrame(obs, index=names))
    return attach_sheet(Target(adata, None), tmp_path / "sheet.csv", list(obs), {}), adata.obs


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("sample,age\nb,40.5\nspare,9\na,30\n", ["a", "b"]),
        ("Our cohort\n\nSample;age\nB;40,5\nA ;30\n", ["a", "b"]),
        ("donor,run,age\nd2,SRR2,40.5\nd1,SRR1,30\n", ["SRR1", "SRR2"]),
        ("sample,age\n2-b,40.5\n1-a,30\n", ["X1.a", "X2.b"]),
        ("sample,age\nb,40.5\na,30\n", ["bams/a.bam", "bams/b.bam"]),
        ("sample,age\nA,40.5\na,30\n", ["a", "A"]),
        ("sample,age\n010,40.5\n007,30\n", ["007", "010"]),
    ],
)
def test_a_sheet_is_joined_by_name(text, names, tmp_path):
    assert attached(tmp_path, text, names)[1]["age"].tolist() == [30, 40.5]


def test_a_sheet_of_slides_describes_their_spots(tmp_path):
    with pytest.warns(UserWarning, match="lacks 1 of the samples.*'s3'"):
        grouping, obs = attached(
            tmp_path, "slide,use\ns2,FALSE\ns1,TRUE\n", list("abcd"), slide=["s1", "s2", "s1", "s3"]
        )
    assert (grouping, obs["use"].tolist()) == ("slide", [True, False, True, pd.NA])


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("sample,age\nx,1\ny,2\n", ["a", "b"], "does not name the samples"),
        ("sample,group\n1,u\n2,v\n3,u\n", ["0", "1", "2"], "does not name the samples"),
        ("sample,age\na,1\nb,2\na,3\n", ["a", "b"], "several rows for 'a'"),
    ],
)
def test_a_sheet_that_cannot_be_joined_is_refused(text, names, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        attached(tmp_path, text, names)


def test_tests_are_those_of_python_and_leave_with_their_run(folder, cells):
    rng, changed = np.random.default_rng(0), toy.profiles()
    changed.loc["B", "G25"] /= 4
    halves = [
        toy.mixtures(means, rng.dirichlet(weights, 12), seed=seed)
        for seed, (means, weights) in enumerate([(toy.profiles(), [12, 6, 6]), (changed, [3, 6, 6])])
    ]
    bulk = ad.concat(halves, label="group", keys=["control", "ill"], index_unique="_")
    bulk.to_df().T.to_csv("bulk.csv")
    bulk.obs[::-1].to_excel("sheet.xlsx", index_label="sample")
    mistyped = deconvolve("bulk.csv --samples sheet.xlsx --formula grop")
    assert (mistyped.exit_code, "'group'" in mistyped.stderr, (folder / "out").exists()) == (1, True, False)

    assert deconvolve("bulk.csv --samples sheet.xlsx --formula '~ group'").exit_code == 0
    sa.tl.deconvolve(bulk, cells)
    shares, genes = pd.read_csv("out/composition_tests.csv"), pd.read_csv("out/gene_tests.csv")
    np.testing.assert_allclose(shares["pvalue"], sa.tl.associate(bulk, "group")["pvalue"], rtol=1e-3)
    assert shares.set_index("cell_type").loc["A", "effect"] < 0
    assert genes.nsmallest(1, "padj")[["cell_type", "gene"]].to_numpy().tolist() == [["B", "G25"]]
    page = (folder / "out" / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Effects on the shares", "Genes against group", ">G25<"))

    assert deconvolve("bulk.csv --method nnls").exit_code == 0
    assert not list((folder / "out").glob("*_tests.csv"))


def test_the_spots_of_one_slide_are_no_replicates(folder, monkeypatch):
    monkeypatch.setattr("scadroit.cli._report.SECTIONS", [_composition])  # spares the figures
    spots = toy.mixtures(shares=64, n_cells=20)
    spots.obsm["spatial"] = np.indices((8, 8), float).reshape(2, -1).T
    spots.obs["depth"] = spots.obsm["spatial"][:, 0]
    spots.write_h5ad("spots.h5ad")
    assert deconvolve("spots.h5ad --formula depth --no-intervals").exit_code == 0
    assert set(pd.read_csv("out/composition_tests.csv")["n"]) == {8}


def test_calls_name_the_cells_and_spare_the_user_s_own_file(folder):
    tissue = toy.cells(n_per_type=20, seed=5)
    tissue.obsm["spatial"] = np.indices((6, 10), float).reshape(2, -1).T
    tissue.write_h5ad("tissue.h5ad")
    (own := folder / "out" / "calls.csv").parent.mkdir()
    own.write_text("mine")
    assert "would be lost" in deconvolve("tissue.h5ad --calls").stderr
    assert own.read_text() == "mine"
    own.unlink()
    assert deconvolve("tissue.h5ad --calls --no-intervals").exit_code == 0
    calls = pd.read_csv(own, index_col=0)
    assert calls["first"].to_dict() == tissue.obs["cell_type"].to_dict()
    page = (folder / "out" / "report.html").read_text(encoding="utf-8")
    assert f"{(calls['class'] == 'singlet').sum()} hold one type" in page
    assert 'alt="The call of each row"' in page
