import anndata as ad
import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import scadroit as sa
from scadroit._inputs.gene_names import is_mitochondrial, match_names

IDS = [f"ENSG{j:011}" for j in range(toy.N_GENES)]


def pairs(ours, theirs):
    match = match_names(pd.Index(ours), pd.Index(theirs))
    return {(a, b) for a, i in zip(ours, match.ours) for b, j in zip(theirs, match.theirs) if i == j >= 0}  # noqa: B905


@pytest.mark.parametrize(
    ("spelling", "gene"),
    [
        ("ENSG00000204287.14", "ENSG00000204287"),
        ("ENSG00000204287.14", "ENSG00000204287.9"),
        ("ENSG00000182378.15_PAR_Y", "ENSG00000182378"),
        ("ENSMUSG00000029580.3", "ENSMUSG00000029580"),
        ("ENSG00000204287.14|HLA-DRA", "ENSG00000204287"),
        ("ENSG00000204287.14|HLA-DRA", "HLA-DRA"),
        ("ENSG00000204287|HLA-DRA|protein_coding", "HLA-DRA"),
        ("ENSG00000204287.14.HLA.DRA", "HLA-DRA"),
        ("ENSG00000204287-HLA-DRA", "HLA-DRA"),
        ("HLA-DRA_ENSG00000204287", "HLA-DRA"),
        ("HLA-DRA (ENSG00000204287)", "HLA-DRA"),
        ("HLA-DRA (3122)", "HLA-DRA"),
        ("HLA-DRA|3122", "HLA-DRA"),
        ("GRCh38_HLA-DRA", "HLA-DRA"),
        ("GRCh38-HLA-DRA", "HLA-DRA"),
        ("mm10---Actb", "Actb"),
        ("GRCh38.HLA.DRA", "HLA-DRA"),
        (" HLA-DRA ", "HLA-DRA"),
        ("HLA.DRA", "HLA-DRA"),
        ("X5S_rRNA", "5S_rRNA"),
        ("X1110008F13Rik", "1110008f13rik"),
        ("C1ORF112", "C1orf112"),
    ],
)
def test_spellings_of_one_gene_meet(spelling, gene):
    assert pairs([spelling, "INS", "ours"], ["INS", gene, "theirs"]) == {(spelling, gene), ("INS", "INS")}
    assert (gene, spelling) in pairs([gene, "INS"], [spelling])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["AC107638.2"], ["AC107638.1", "AC107638"]),
        (["NKX2-1"], ["NKX2"]),
        (["dl"], ["DL", "Dl"]),
        (["A.B"], ["A-B", "A_B"]),
        (["nan", "", "-", "?|100", "ENSG00000000001|NA"], ["nan", "", "-", "?|200", "ENSG00000000002|NA", "NA"]),
    ],
)
def test_different_or_ambiguous_genes_stay_apart(ours, theirs):
    assert not pairs(ours, theirs)


@given(*[st.lists(st.text("AaB.-|1_ ", max_size=4), min_size=1, max_size=12)] * 2)
def test_matching_is_symmetric_and_ignores_order(ours, theirs):
    assert pairs(ours, theirs) == {(a, b) for b, a in pairs(theirs[::-1], ours[::-1])}


def test_mitochondrial_genes_are_known_by_any_name():
    yes = [
        "MT-CO1",
        "mt-Nd1",
        "MT.CO1",
        "mt:CoI",
        "GRCh38_MT-CO1",
        "GRCh38-MT-CO1",
        "ND1",
        "ENSG00000198804.2",
        "ENSMUSG00000064351",
    ]
    no = ["MT1A", "MTOR", "MTRNR2L1", "DNMT-AS1", "ENSG00000198805"]
    assert is_mitochondrial(pd.DataFrame(index=yes + no)).tolist() == [True] * len(yes) + [False] * len(no)


def matched(bulk, cells, **options):
    sa.tl.deconvolve(bulk, cells, **options)
    assert toy.error(bulk) < 0.04
    return bulk.uns["proportions"]["matching"]


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_a_column_with_gaps_bridges(cells, bulk, dtype):
    symbols = pd.Series(bulk.var_names, IDS).mask(np.arange(300) >= 100, "").mask(np.arange(300) >= 280)
    bulk.var = pd.DataFrame({"biotype": "coding", "symbol": symbols.astype(dtype)})
    assert matched(bulk, cells)["n_shared"] == 100


def test_the_references_column_bridges_after_saving(bulk, tmp_path):
    cells = toy.cells()
    cells.var["entrez_id"] = np.append(np.arange(299) * 7 + 100, np.nan)
    sa.tl.adroit_reference(cells, "cell_type")
    sa.get.reference(cells).write_h5ad(tmp_path / "reference.h5ad")
    bulk.var_names = [str(7 * j + 100) for j in range(300)]
    assert matched(bulk, tmp_path / "reference.h5ad")["reference_names"] == "entrez_id"


def test_row_numbers_are_no_names(bulk):
    cells, numbers = toy.cells(), [str(j) for j in range(300)]
    bulk = bulk[:, ::-1].copy()
    for adata in (cells, bulk):
        adata.var = pd.DataFrame({"feature_name": adata.var_names}, numbers)
    sa.tl.adroit_reference(cells, "cell_type")
    assert matched(bulk, cells)["mixture_names"] == "feature_name"
    assert matched(bulk[:, np.arange(300) % 7 > 0].copy(), cells)["mixture_names"] == "feature_name"
    with pytest.raises(ValueError, match="Too few shared genes: 0"):
        sa.tl.deconvolve(ad.AnnData(bulk.X[:, :250]), cells)
    with pytest.warns(UserWarning, match="matched by position"):
        sa.tl.deconvolve(ad.AnnData(bulk.X[:, ::-1]), cells)


def test_a_chance_overlap_is_refused_but_a_panel_is_not(cells, bulk):
    assert matched(bulk[:, 0:60:2].copy(), cells)["n_shared"] == 30
    faint = toy.profiles().sum().nsmallest(20).index
    bulk.var_names = bulk.var_names.where(bulk.var_names.isin(faint), IDS)
    with pytest.raises(ValueError, match=r"Too few shared genes: 20.*almost none of its RNA"):
        sa.tl.deconvolve(bulk, cells)


def test_transcripts_and_subsets_get_their_own_remedy(cells, bulk):
    bulk.raw = bulk
    with pytest.raises(ValueError, match="use_raw=True"):
        sa.tl.deconvolve(bulk[:, :5].copy(), cells)
    bulk = ad.AnnData(bulk.X, var=pd.DataFrame(index=[name.replace("G", "T") for name in IDS]))
    with pytest.raises(ValueError, match="transcripts"):
        sa.tl.deconvolve(bulk, cells)


def test_a_gene_list_may_mix_ids_and_symbols(cells, bulk):
    bulk.var["gene_ids"] = IDS
    assert matched(bulk, cells, genes=[*IDS[:30], *bulk.var_names[30:60]])["n_usable"] == 60


def with_features(adata, names, kind):
    """Add features with far more counts than the genes have."""
    extra = np.random.default_rng(0).poisson(
        20 * adata.X.mean() * np.arange(1, adata.n_obs + 1)[:, None] ** 0.5, (adata.n_obs, len(names))
    )
    var = pd.DataFrame(
        {"feature_types": ["Gene Expression"] * adata.n_vars + [kind] * len(names)}, [*adata.var_names, *names]
    )
    return ad.AnnData(np.hstack([adata.to_df(), extra]), adata.obs, var)


@pytest.mark.filterwarnings("ignore:Variable names", "error:.*more than once")
@pytest.mark.parametrize(
    ("names", "kind"),
    [
        (["G0", "G21", "G45"], "Antibody Capture"),
        (["NegControlProbe_00042", "BLANK_0006", "Blank-17", "NegPrb3", "UnassignedCodeword_1"], "Gene Expression"),
    ],
)
def test_antibodies_and_controls_are_no_genes(cells, bulk, names, kind):
    mixed, other_cells = with_features(bulk, names, kind), with_features(cells, names, kind)
    sa.tl.adroit_reference(other_cells, "cell_type", sample_key="donor")
    sa.tl.deconvolve(mixed, other_cells)
    sa.tl.deconvolve(bulk, cells)
    np.testing.assert_allclose(mixed.obsm["proportions"], bulk.obsm["proportions"], atol=1e-3)
    np.testing.assert_allclose(mixed.obs["proportions_unexplained"], bulk.obs["proportions_unexplained"], atol=1e-3)


def test_match_genes_reports_and_changes_no_name(cells, bulk, capsys, tmp_path):
    bulk.var_names = names = [f"{name}.3|{symbol}" for name, symbol in zip(IDS, bulk.var_names, strict=True)]
    sa.pp.match_genes(bulk, cells)
    assert "300 by the symbol in a compound name" in capsys.readouterr().out
    bulk = toy.reopened(bulk, tmp_path)
    assert matched(bulk, None)["n_shared"] == 300
    assert list(bulk.var_names) == names


@toy.needs_shared
def test_names_that_r_rewrote_in_real_data():
    spots, cells = (ad.read_h5ad(toy.SHARED / "data" / f"pdac_{name}.h5ad") for name in ("st", "ref"))
    match = match_names(spots.var_names, cells.var_names)
    rewritten = spots.var_names.isin(cells.var_names.str.replace("-", "."))
    assert rewritten.sum() > spots.var_names.isin(cells.var_names).sum()
    assert (match.ours[rewritten] >= 0).all()
