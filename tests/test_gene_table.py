"""Ids, former symbols and orthologues, through the table that ships with the package."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import toy

import scadroit as sa
from scadroit._inputs import gene_table
from scadroit._inputs.gene_names import is_mitochondrial, match_names

HUMAN = {
    "symbol": ["INS", "GCG", "HLA-DRA", "SEPTIN2", "CXCL8", "ACTB"],
    "former": ["INS", "GCG", "HLA.DRA", "SEPT2", "IL8", "ACTB"],
    "ensembl": [f"ENSG00000{n}.7" for n in ("254647", "115263", "204287", "168385", "169429", "075624")],
    "entrez": ["3630", "2641", "3122", "4735", "3576", "60"],
}
MOUSE = {
    "symbol": ["Ins1", "Ins2", "Gcg", "Septin2", "Actb"],
    "capitals": ["INS1", "INS2", "GCG", "SEPT2", "ACTB"],
    "ensembl": [f"ENSMUSG000000{n}" for n in ("35804", "00215", "00394", "26276", "29580")],
    "entrez": ["16333", "16334", "14526", "18000", "11461"],
}


def partners(ours, theirs):
    match = match_names(pd.Index(ours), pd.Index(theirs))
    return [np.flatnonzero((match.theirs == group) & (group >= 0)).tolist() for group in match.ours]


@pytest.mark.parametrize("names", [HUMAN, MOUSE], ids=["human", "mouse"])
def test_every_kind_of_name_meets_every_other(names):
    for ours in names.values():
        for theirs in names.values():
            assert partners(ours[::-1], theirs) == [[j] for j in reversed(range(len(ours)))]


@pytest.mark.parametrize("human", HUMAN)
@pytest.mark.parametrize("mouse", MOUSE)
def test_orthologues_meet_also_where_there_are_several(human, mouse):
    assert partners(HUMAN[human], MOUSE[mouse]) == [[0, 1], [2], [], [3], [], [4]]


@pytest.fixture(scope="module")
def islets():
    """The bundled data's proportions, and a way to rename its genes."""
    cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    table = pd.read_parquet(gene_table.PATH)
    genes = table[~table["mouse"]].set_index("name")["gene"].reindex(bulk.var_names.str.upper().str.replace("-", "."))
    return cells, bulk, sa.tl.deconvolve(bulk, cells, copy=True).obsm["proportions"], table, genes.to_numpy()


def renamed(adata, names):
    known = pd.notna(np.asarray(names, object))
    return ad.AnnData(adata.X[:, known], adata.obs, pd.DataFrame(index=np.asarray(names, object)[known]))


@pytest.mark.parametrize("pattern", [r"ENSG\d+", r"\d+"], ids=["ensembl", "entrez"])
def test_ids_give_the_proportions_that_symbols_give(islets, pattern):
    cells, bulk, expected, table, genes = islets
    ids = table[table["name"].str.fullmatch(pattern)].drop_duplicates("gene").set_index("gene")["name"]
    found = sa.tl.deconvolve(renamed(bulk, ids.reindex(genes)), cells, copy=True).obsm["proportions"]
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.filterwarnings("ignore:Variable names")
def test_a_mouse_reference_finds_human_beta_cells(islets):
    cells, bulk, expected, table, genes = islets
    symbols = (
        table[table["mouse"] & ~table["name"].str.startswith("ENS")].drop_duplicates("gene").set_index("gene")["name"]
    )
    symbols = symbols.str.capitalize().astype(object).groupby(gene_table.families()[symbols.index]).first().drop(-1)
    mouse = renamed(cells, symbols.reindex(gene_table.families()[np.nan_to_num(genes, nan=-1).astype(int)]))
    assert "Ins2" in mouse.var_names
    sa.tl.adroit_reference(mouse, "cell_type", sample_key="donor")
    with pytest.warns(UserWarning, match="human gene names and the reference mouse"):
        found = sa.tl.deconvolve(bulk, mouse, copy=True).obsm["proportions"]
    np.testing.assert_allclose(found["beta"], expected["beta"], atol=0.05)


def test_the_table_is_small_and_unread_where_names_match(cells, bulk, monkeypatch):
    assert gene_table.PATH.stat().st_size < 2_000_000
    monkeypatch.delattr(gene_table, "_table")
    sa.tl.deconvolve(bulk[:, 250::-1].copy(), cells)


def test_all_37_mitochondrial_genes_are_known_by_id():
    table = pd.read_parquet(gene_table.PATH)
    for prefix in ("ENSG", "ENSMUSG"):
        assert is_mitochondrial(pd.DataFrame(index=table["name"][table["name"].str.startswith(prefix)])).sum() == 37
    # MT-TF, MT-CO1 and INS
    for names in (["ENSG00000210049.1", "ENSG00000198804", "ENSG00000254647"], ["4558", "4512", "3630"]):
        assert is_mitochondrial(pd.DataFrame(index=names)).tolist() == [True, True, False]
    assert not is_mitochondrial(pd.DataFrame(index=np.arange(5000).astype(str))).any()


@pytest.mark.parametrize("dtype", ["category", str, int])
@pytest.mark.parametrize("ids", ["entrez", "other"])
def test_numbers_of_another_kind_are_no_ids(bulk, dtype, ids):
    cells, rng = toy.cells(), np.random.default_rng(0)
    table = pd.read_parquet(gene_table.PATH, columns=["name"])["name"]
    entrez = table[table.str.fullmatch(r"\d{3}")].astype(int).to_numpy()
    cells.var["feature_length"] = pd.Series(rng.choice(1000, 300, replace=False), cells.var_names).astype(dtype)
    sa.tl.adroit_reference(cells, "cell_type")
    bulk.var_names = rng.choice(entrez if ids == "entrez" else 1000, 300, replace=False).astype(str)
    with pytest.raises(ValueError, match="Too few shared genes"):
        sa.tl.deconvolve(bulk, cells)


def test_row_numbers_that_were_filtered_are_not_translated(islets):
    cells, bulk, *_ = islets
    numbers = np.sort(np.random.default_rng(0).choice(20_000, bulk.n_vars, replace=False))
    with pytest.raises(ValueError, match="Too few shared genes: 0"):
        sa.tl.deconvolve(renamed(bulk, numbers.astype(str)), cells)
