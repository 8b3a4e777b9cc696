"""Counts, signatures and sample sheets, from text files and workbooks."""

from scadroit._tables.genes import read_gene_table
from scadroit._tables.sheets import read_cells, read_sheet

__all__ = ["read_cells", "read_gene_table", "read_sheet"]
