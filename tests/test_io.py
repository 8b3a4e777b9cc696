import datetime
import gzip
import warnings

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import scadroit as sa
from scadroit._tables import read_cells, read_sheet

GENES = ["INS", "GCG", "HLA-DRA", "nan"]
VALUES = [[1200, 15, 0, 4], [3400.5, 2.25, 12, 6]]
CLEAN = "gene,S1,S2\nINS,1200,3400.5\nGCG,15,2.25\nHLA-DRA,0,12\nnan,4,6\n"
ROWS = CLEAN.partition("\n")[2]


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        content = text if isinstance(text, bytes) else text.encode()
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return sa.io.read_bulk(path, **options)

    return read


def check(adata, samples=("S1", "S2")):
    assert list(adata.obs_names) == list(samples)
    assert list(adata.var_names) == GENES
    np.testing.assert_array_equal(adata.X, VALUES[: len(samples)])


SAME_TABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "write.csv2": CLEAN.replace(",", ";").replace(".", ","),
    "write.csv": '"","S1","S2"\n' + ROWS,
    "write.table": '"S1" "S2"\n' + ROWS.replace(",", " "),
    "short header": "S1\tS2\n" + ROWS.replace(",", "\t"),
    "short header, saved by a spreadsheet": "S1,S2,\n" + ROWS,
    "row numbers": ",gene,S1,S2\n" + "".join(f"{k},{row}\n" for k, row in enumerate(ROWS.split())),
    "sorted row numbers": '"",gene,S1,S2\n' + "".join(f"{9 - 2 * k},{row}\n" for k, row in enumerate(ROWS.split())),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Islet counts, 2024\nSamples:,2\n\n" + CLEAN,
    "groups above": ",healthy,healthy\n" + CLEAN,
    "comments": "# counted with -s 2, twice\n" + CLEAN,
    "commented header": "#" + CLEAN,
    "blank rows": CLEAN.replace("\nGCG", "\n\n  \n,,\nGCG") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": "gene,S1,S2\n" + ROWS.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , "),
    "total row": CLEAN + "Total,1219,3420.75\n",
    "total column": "gene,S1,S2,Total\n" + ROWS.replace("\n", ",9\n"),
    "notes": "gene,S1,S2,notes\n" + ROWS.replace("\n", ",\n").replace("2.25,", "2.25,check"),
    "genes last": "S1,S2,gene\n1200,3400.5,INS\n15,2.25,GCG\n0,12,HLA-DRA\n4,6,nan\n",
    "genes in columns": "sample,INS,GCG,HLA-DRA,nan\nS1,1200,15,0,4\nS2,3400.5,2.25,12,6\n",
    "featureCounts": '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf"\n'
    "Geneid\tChr\tStart\tEnd\tStrand\tLength\tS1\tS2\n"
    + "".join(row.replace(",", "\t11\t5\t90\t+\t86\t", 1).replace(",", "\t") + "\n" for row in ROWS.split()),
    "positions": "gene,Reference,Strand,Start,End,S1,S2\n"
    + "".join(row.replace(",", ",1,+,5,90,", 1) + "\n" for row in ROWS.split()),
    "featureCounts with exons": "Geneid\tChr\tStart\tEnd\tStrand\tLength\tS1\tS2\n"
    + "".join(row.replace(",", "\t1;1\t5;9\t7;20\t+;+\t86\t", 1).replace(",", "\t") + "\n" for row in ROWS.split()),
    "GCT 1.2": "#1.2\n4\t2\nName\tDescription\tS1\tS2\n"
    + "".join(row.replace(",", "\tna\t", 1).replace(",", "\t") + "\n" for row in ROWS.split()),
    "GCT 1.3": "#1.3\n4\t2\t1\t1\nid\tscore\tS1\tS2\nage\tna\t50\t61\n"
    + "".join(row.replace(",", "\t0.5\t", 1).replace(",", "\t") + "\n" for row in ROWS.split()),
}


@pytest.mark.parametrize("name", ["table.csv", "table.txt.gz"])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(read, form, name, tmp_path):
    with warnings.catch_warnings(action="error"):
        adata = read(SAME_TABLE[form], name)
    check(adata)
    check(toy.reopened(adata, tmp_path))


@pytest.mark.parametrize("header", ["gene,01,2", ",01,2", "01,2", "Ensembl Gene ID,01,2"])
def test_numbered_samples_are_no_gene(read, header):
    check(read(f"{header}\n{ROWS}"), ["01", "2"])


@pytest.mark.parametrize("header", ["gene\tS1\n", "S1\n", "gene\tcount\n", ""])
def test_one_sample_with_or_without_header(read, header):
    text = header + "INS\t1200\nGCG\t15\nHLA-DRA\t0\nnan\t4\n__no_feature\t900\n__alignment_not_unique\t7\n"
    check(read(text, "S1.txt"), ["S1"])


@pytest.mark.parametrize("header", [",S1,S2", "S1,S2", "gene,S1,S2"])
def test_a_gene_that_sounds_like_a_heading_is_none(read, header):
    adata = read(f"{header}\nGeneA,1,2\nGeneB,3,4\nGeneC,5,6\n")
    assert (list(adata.obs_names), adata.n_vars) == (["S1", "S2"], 3)


def test_a_sample_or_gene_that_sounds_like_annotation_is_none(read):
    assert list(read("gene,Start,End,GC,Reference\nINS,1,2,3,4\n").obs_names) == ["Start", "End", "GC", "Reference"]
    assert list(read("gene,Chr,Start,End,S1,GC\nINS,1,2,3,4,5\n").obs_names) == ["S1", "GC"]
    assert list(read("sample,GC,INS,SST\nS1,1,2,3\n").var_names) == ["GC", "INS", "SST"]


def test_samples_without_names_are_announced(read):
    with pytest.warns(UserWarning, match="no row of sample names"):
        check(read(ROWS), ["table_1", "table_2"])


def test_star(read):
    summary = "".join(f"N_{name}\t9\t9\t9\n" for name in ("unmapped", "multimapping", "noFeature", "ambiguous"))
    genes = "".join(f"{gene}\t{count}\t1\t{count + 2}\n" for gene, count in zip(GENES, VALUES[0], strict=True))
    adata = read(summary + genes, "S1_ReadsPerGene.out.tab")
    check(adata, ["S1"])
    np.testing.assert_array_equal(adata.layers["stranded_second"], adata.X + 2)


def test_gdc_star(read):
    text = "# gene-model: GENCODE v36\ngene_id\tgene_name\tgene_type\tunstranded\tstranded_first\ttpm_unstranded\n"
    text += "N_unmapped\t\t\t9\t9\t\nN_ambiguous\t\t\t9\t9\t\n"
    text += "".join(f"{gene}\tx{gene}\tcoding\t{n}\t1\t0.5\n" for gene, n in zip(GENES, VALUES[0], strict=True))
    adata = read(text, "S1.tsv")
    check(adata, ["S1"])
    assert adata.var["gene_name"].iloc[0] == "xINS"


def test_salmon_is_one_sample_named_after_its_folder(read):
    text = "Name\tLength\tEffectiveLength\tTPM\tNumReads\n"
    text += "".join(f"{gene}\t900\t750.5\t2.5\t{count}\n" for gene, count in zip(GENES, VALUES[0], strict=True))
    adata = read(text, "S1/quant.genes.sf")
    check(adata, ["S1"])
    assert (adata.layers["tpm"] == 2.5).all()


def test_entrez_ids_are_names(read):
    adata = read("GeneID\tS1\tS2\n3630\t5\t6\n2641\t7\t8\n44256\t1\t2\n")
    assert list(adata.var_names) == ["3630", "2641", "44256"]
    adata = read("Hugo_Symbol\tEntrez_Gene_Id\tS1\nINS\t3630\t5\nGCG\t2641\t7\n")
    assert list(adata.obs_names) == ["S1"]


def test_orientation_follows_names_then_shape_then_the_user(read):
    wide = toy.mixtures().to_df()
    assert read(wide.to_csv()).shape == read(wide.T.to_csv()).shape == wide.shape
    assert read(wide.to_csv(), genes_in="rows").shape == wide.T.shape
    panel = pd.DataFrame(1, ["ACTB", "GAPDH", "RPL13", "INS"], [f"s{k}" for k in range(150)])
    assert read(panel.to_csv()).shape == read(panel.T.to_csv()).shape == (150, 4)


def test_sample_annotation_goes_to_obs(read):
    adata = read("sample,group,INS,GCG,SST\n007,a,1,2,3\n008,b,4,5,6\n")
    assert adata.obs["group"].to_dict() == {"007": "a", "008": "b"}


def test_workbook(tmp_path):
    table = pd.DataFrame(np.transpose(VALUES), GENES, ["S1", "S2"])
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["hello"]}).to_excel(book, sheet_name="about", index=False)
        table.to_excel(book, sheet_name="counts", startrow=2, startcol=1)
    check(sa.io.read_bulk(path))
    with pd.ExcelWriter(path, mode="a") as book:
        (table * 2).to_excel(book, sheet_name="tpm")
    with pytest.raises(ValueError, match="several tables: 'counts', 'tpm'"):
        sa.io.read_bulk(path)
    check(sa.io.read_bulk(path, sheet="counts"))


def test_dates_are_reported(read, tmp_path):
    with pytest.warns(UserWarning, match="3 gene names look like dates.*'1-Mar', 'Sep-02', '44256'"):
        adata = read(CLEAN + "1-Mar,1,2\nSep-02,3,4\n44256,5,6\nMARCH1,7,8\nSEPT-AS1,1,1\n")
    assert "1-Mar" in adata.var_names
    pd.DataFrame({"gene": ["INS", datetime.date(2021, 3, 1)], "S1": [1, 2]}).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.warns(UserWarning, match="look like dates.*2021-03-01"):
        sa.io.read_bulk(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (CLEAN.replace("1200", '"1,200"'), r"row 2 has '1,200' for 'S1'.*thousands=", {"thousands": ","}),
        (CLEAN.replace("HLA-DRA,0", "HLA-DRA,NA"), r"row 4 \('HLA-DRA'\) has no value for 'S1'", {"missing": "zero"}),
        (CLEAN + "SST,5", r"row 6 \('SST'\) has no value for 'S2'", {"missing": "drop"}),
        (CLEAN.encode("utf-16"), "not UTF-8.*encoding=", {"encoding": "utf-16"}),
        (CLEAN.replace(",", "|"), "no numbers.*sep=", {"sep": "|"}),
    ],
)
def test_the_remedy_in_a_refusal_works(read, text, message, remedy):
    with pytest.raises(ValueError, match=message):
        read(text)
    check(read(text, **remedy))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no numbers"),
        ("gene,S1,S2\n", "no numbers"),
        ("S1,S2\n1,2\n5,7\n3,3\n", "no column of names"),
        ("gene;S1\nINS;1.200\nGCG;15\n", "'1.200' may have decimals or thousands"),
        (CLEAN.replace("2.25", "#DIV/0!"), "row 3 has '#DIV/0!' for 'S2'"),
        (CLEAN.replace("2.25", "-Inf"), "row 3.*infinite"),
        (CLEAN.replace("2.25", "2,25"), "stray separator in row 3"),
        (CLEAN + "G,1,2\n" * 300 + "SST,1,2,3\n", "do not line up.*line 306"),
        (CLEAN + CLEAN, "row 6 has 'S1' for 'S1'"),
    ],
    ids=range(9),
)
def test_refusals_name_the_place(read, text, message):
    with pytest.raises(ValueError, match=f"Cannot read 'table.csv': .*{message}"):
        read(text)


def test_a_cut_archive_is_refused(tmp_path):
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(toy.mixtures().to_df().T.to_csv().encode())[:-200])
    with pytest.raises(ValueError, match="incomplete"):
        sa.io.read_bulk(tmp_path / "cut.csv.gz")


def test_repeated_names_are_kept(read):
    with pytest.warns(UserWarning, match="same name"):
        adata = read("gene,S1,S1\nINS,1,2\nINS,3,4\nGCG,5,6\n")
    assert (list(adata.obs_names), list(adata.var_names)) == (["S1", "S1"], ["INS", "INS", "GCG"])


@given(
    n_genes=st.integers(4, 260),
    n_samples=st.integers(1, 4),
    sep=st.sampled_from(",;\t"),
    scale=st.sampled_from([1, 1 / 7, 1e-9]),
    short=st.booleans(),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, n_genes, n_samples, sep, scale, short):
    values = np.random.default_rng(n_genes).poisson(3, (n_genes, n_samples)) * scale
    table = pd.DataFrame(values, [f"G{j}" for j in range(n_genes)], [f"donor {i}, day 2" for i in range(n_samples)])
    path = tmp_path_factory.mktemp("tables") / "table.txt"
    table.to_csv(path, sep=sep, index_label=False if short else "gene")
    pd.testing.assert_frame_equal(sa.io.read_bulk(path).to_df().T, table, check_dtype=False)


def islets(n_samples=3):
    return sa.datasets.pancreas_bulk()[:n_samples].to_df().T.rename_axis("gene")


def annotation(n):
    rng = np.random.default_rng(0)
    start = rng.integers(1e4, 2e8, n)
    return {
        "Gene % GC content": rng.normal(46, 7, n).round(2),
        "Transcript count": rng.geometric(0.15, n),
        "von": start,
        "bis": start + rng.integers(1e3, 1e5, n),
        "Größe": rng.lognormal(7.7, 0.8, n).round(),
        "lfc": np.where(rng.random(n) < 0.5, 0, rng.standard_t(2, n)),
        "p": np.where(rng.random(n) < 0.2, np.nan, rng.random(n)),
        "coding": (rng.random(n) < 0.3).astype(int),
        "contig": rng.choice([*map(str, range(1, 23)), "X", "MT"], n),
    }


@pytest.mark.parametrize("n_samples", [1, 3])
def test_numbers_that_are_no_expression_go_to_var_whatever_they_are_called(read, n_samples):
    table = islets(n_samples)
    extra = annotation(len(table))
    with pytest.warns(UserWarning, match="do not look like expression.*'Gene % GC content'"):
        adata = read(table.assign(**extra).to_csv())
    pd.testing.assert_frame_equal(
        adata.to_df().T, table, check_dtype=False, check_names=False, check_index_type=False, check_column_type=False
    )
    assert list(adata.var) == list(extra)


def test_a_sum_of_the_samples_is_none_and_the_user_has_the_last_word(read):
    text = islets().assign(Summe=lambda table: table.sum(axis=1)).to_csv()
    with pytest.warns(UserWarning, match="'Summe'.*samples="):
        assert read(text).n_obs == 3
    assert list(read(text, samples=["sample02", "Summe"]).obs_names) == ["sample02", "Summe"]
    with pytest.raises(ValueError, match=r"no numbers under 'sample2'. Choose from 'sample02'"):
        read(text, samples=["sample2"])


@pytest.mark.parametrize("scale", [lambda table: table, np.log1p], ids=["linear", "log"])
def test_odd_samples_are_samples(read, scale):
    table, rng = islets(), np.random.default_rng(0)
    first = table.iloc[:, 0].to_numpy()
    table = scale(table.assign(foreign=rng.permutation(first), failed=rng.poisson(first / 500), empty=0))
    table["deep"] = 1000 * table.iloc[:, 0]
    assert list(read(table.to_csv()).obs_names) == list(table)


@pytest.mark.parametrize(
    ("name", "headers", "layers"),
    [
        (
            "S1.genes.results",
            "length effective_length TPM expected_count FPKM posterior_mean_count "
            "posterior_standard_deviation_of_count "
            "pme_TPM pme_FPKM TPM_ci_lower_bound TPM_ci_upper_bound TPM_coefficient_of_quartile_variation",
            {"tpm", "fpkm"},
        ),
        ("S1/genes.fpkm_tracking", "length FPKM_conf_lo FPKM_conf_hi FPKM", set()),
        ("cuffdiff.txt", "S1_conf_lo S1_conf_hi length S1_FPKM", set()),
        ("provider.xls", "gene_length FPKM.S1 TPM.S1 count.S1", {"tpm", "fpkm"}),
    ],
)
def test_many_measures_of_one_sample_are_one_sample(read, name, headers, layers):
    table = pd.DataFrame(2.5, pd.Index(GENES, name="gene_id"), headers.split())
    table.iloc[:, 3] = VALUES[0]
    adata = read(table.to_csv(sep="\t"), name)
    check(adata, ["S1"])
    assert set(adata.layers) - {None} == layers


def test_samples_in_two_units_are_not_doubled_and_in_one_keep_their_names(read):
    adata = read(
        "gene,S1_fpkm,S2_fpkm,S1_count,S2_count\n" + "".join(r.replace(",", ",7,8,", 1) + "\n" for r in ROWS.split())
    )
    check(adata)
    assert adata.layers["fpkm"][:, 0].tolist() == [7, 8]
    for names in (["S1_count", "S2_count"], ["TPM", "TPM.1"], ["S1_count", "S2_tpm"]):
        check(read(f"gene,{','.join(names)}\n{ROWS}"), names)


def test_text_named_xls_with_annotation_after_the_samples(read):
    rows = zip(ROWS.split(), ["11", "2", "6", "MT"], strict=True)
    text = "gene_id,S1,S2,gene_name,gene_chr,gene_start,gene_end,gene_strand,gene_length,gene_description\n"
    text += "".join(f"{row},x,{chromosome},5,90,+,86,a 'b' [Source:HGNC;Acc:1]\n" for row, chromosome in rows)
    for sep in ",\t":
        check(adata := read(text.replace(",", sep), "gene_count.xls"))
        assert adata.var["gene_chr"].tolist() == ["11", "2", "6", "MT"]
    with pytest.raises(ValueError, match=r"Save it as .* xlsx"):
        read(bytes.fromhex("d0cf11e0a1b11ae1") * 50, "old.xls")


def test_a_geo_series_matrix_gives_its_sample_lines_as_obs(read, tmp_path):
    text = '!Series_title\t"Islets, 2"\n' + '!Series_summary\t"More"\n' * 300 + '\n!Sample_title\t"one"\t"two"\n'
    text += '!Sample_geo_accession\t"S1"\t"S2"\n!Sample_platform_id\t"GPL1"\t"GPL1"\n'
    text += '!Sample_characteristics_ch1\t"age: 50"\t"sex: M"\n!Sample_characteristics_ch1\t"sex: F"\t"age: 61"\n'
    text += (
        '!series_matrix_table_begin\n"ID_REF"\t"S1"\t"S2"\n' + ROWS.replace(",", "\t") + "!series_matrix_table_end\n"
    )
    with warnings.catch_warnings(action="error"):
        check(adata := read(text, "GSE1_series_matrix.txt.gz"))
    obs = toy.reopened(adata, tmp_path).obs[["title", "age", "sex"]]
    assert obs.to_numpy().tolist() == [["one", 50, "F"], ["two", 61, "M"]]


@pytest.mark.parametrize("space", " \u00a0\u202f\u2009")
@pytest.mark.parametrize("thousands", [None, " "])
def test_any_space_may_stand_between_thousands(read, space, thousands):
    text = SAME_TABLE["write.csv2"].replace("1200", f"1{space}200").replace("3400", f"3{space}400")
    check(read(text, thousands=thousands))


def test_points_that_may_separate_thousands_are_not_guessed(read):
    text = "gene\tS1\n" + "".join(f"G{j}\t{j + 1}.200\nH{j}\t{j}\n" for j in range(8))
    with pytest.raises(ValueError, match="decimals or thousands"):
        read(text)
    assert read(text, thousands=".").X.max() == 8200


SHEET = "sample,group,beta\n007,NA,0.25\n8,none,\nS3,T2D,0.5\n"


@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        SHEET.replace(",", ";").replace(".", ","),
        SHEET.replace("0.25", "25%").replace("0.5", "50 %"),
        SHEET.replace("sample,", "").replace(",\n", ",NA\n"),
        SHEET.replace("sample", "mouse").replace(",", " \t"),
        "Donors, 2024\n\n" + SHEET + ",,\nTotal,,0.75\n",
        "group,beta,Sample ID\nNA,0.25,007\nnone,,8\nT2D,0.5,S3\n",
        ",sample,group,beta\n0,007,NA,0.25\n1,8,none,\n2,S3,T2D,0.5\n",
    ],
    ids=range(8),
)
def test_every_form_gives_the_same_sheet(tmp_path, text):
    (tmp_path / "sheet.csv").write_text(text)
    expected = {"group": {"007": "-", "8": "none", "S3": "T2D"}, "beta": {"007": 0.25, "8": "-", "S3": 0.5}}
    assert read_sheet(tmp_path / "sheet.csv").astype(object).fillna("-").to_dict() == expected


def test_lists_are_read_as_they_stand(tmp_path):
    (tmp_path / "genes.txt").write_text("INS\n\n 007 \nNA\n")
    assert read_cells(tmp_path / "genes.txt")[0].to_dict() == {1: "INS", 3: "007", 4: "NA"}
