"""What counting tools call the rows and columns that are neither genes nor samples."""

import re

import numpy as np
import pandas as pd

# These four are matched against the `key` of a name.
IDENTIFIER = re.compile(
    r"x|id|ids|index|row|rownames|unnamed0|name|names|idref|trackingid|targetid|hybridizationref"
    r"|(gene|feature|ensembl|entrez|ncbi|hgnc|hugo|mgi|symbol|sample|patient|subject|donor|barcode|spot)[a-z]*"
)
ANNOTATION = re.compile(
    r"chr|chrom|chromosome(name)?|seqnames?|strand|(gene|tx|chrom)(start|end|stop)(bp)?|(start|end)position"
    r"|(gene|exon|exonic|transcript|eff|effective|feature)?(length|len|width)(bp|kb)?|gc(content|percent)"
    r"|(gene|ensembl|entrez|ncbi|hgnc|tax)(gene)?id|entrez(gene)?|description|version"
    r"|basemean|log2?(fc|foldchange)|lfcse|logcpm|aveexpr|pval(ue)?|padj|adjpval|qvalue|fdr"
    r"|(row|grand)?(totals?|sums?|means?|average|median)"
)
ANNOTATION_OR_SAMPLE = re.compile(r"start|end|stop|reference|gc|stat")
SAMPLE_IDENTIFIER = re.compile(r"(sample|patient|subject|donor|barcode|spot)[a-z]*")

MEASURES = {
    "numreads": "counts",  # Salmon
    "expectedcount": "counts",  # RSEM
    "estcounts": "counts",  # kallisto
    "count": "counts",
    "counts": "counts",
    "unstranded": "unstranded",  # STAR, and the GDC's tables made from it
    "strandedfirst": "stranded_first",
    "strandedsecond": "stranded_second",
    "tpm": "tpm",
    "tpmunstranded": "tpm",
    "cpm": "cpm",
    "fpkm": "fpkm",
    "rpkm": "rpkm",
    "fpkmunstranded": "fpkm",
    "fpkmuqunstranded": "fpkm_uq",
    "coverage": "coverage",  # StringTie
}
"""Columns that measure one sample in several ways, best first, with the name of their layer."""

STAR_FIRST_ROW = "N_unmapped"
STAR_HEADER = ["gene_id", "unstranded", "stranded_first", "stranded_second"]
SUMMARY_ROW = re.compile(
    r"__.*|N_(unmapped|multimapping|noFeature|ambiguous)|no_feature|ambiguous|too_low_aQual|not_aligned"
    r"|alignment_not_unique|(grand |column )?(totals?|sums?)([ _](counts|reads))?:?|library[ _]size",
    re.IGNORECASE,
)

# Ensembl ids, and genes that nearly every table of an animal holds.
GENE = re.compile(r"ENS[A-Z]*G\d{6}|(RP[LS]\d+|MT[-.][A-Z]+\d?|SLC\d+A\d+|COL\d+A\d|ACTB|GAPDH)$", re.IGNORECASE)

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
DATE = re.compile(
    rf"\d\d?[-./ ]+{_MONTH}([-./ ]\d+)?|{_MONTH}[-/ ]\d\d|\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}( 00:00:00)?", re.IGNORECASE
)
DAY_NUMBER = re.compile(r"(3[6-9]|4\d)\d{3}")
"""A date of this century, as a spreadsheet stores it."""


def key(name: str) -> str:
    """Reduce a column's name to lower-case letters and digits."""
    return re.sub(r"[\W_]", "", name.lower())


def matches(pattern: re.Pattern[str], names: pd.Index | pd.Series | list[str]) -> np.ndarray:
    """Mask the names that are wholly of a pattern."""
    return np.array([pattern.fullmatch(name) is not None for name in list(names)], dtype=bool)
