"""Look names up in the table of human and mouse genes, which `scripts/make_gene_table.py` builds.

Each row is a name of a gene: an Ensembl id, an Entrez id, its symbol or a former one, in `capitals`. It is
read on first use.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scadroit._inputs.spellings import capitals, ensembl_ids, symbols, unambiguous

PATH = Path(__file__).with_name("genes.parquet")
SPECIES = ("human", "mouse")


@cache
def _table() -> pa.Table:
    from pyarrow.parquet import ParquetFile

    return ParquetFile(PATH).read()


def keys_of(names: pa.Array) -> pa.Array:
    """Spell names as the table does."""
    names = pc.coalesce(ensembl_ids(names), symbols(names))
    return unambiguous(capitals(names), names).fill_null("")


def look_up(names: pa.Array) -> np.ndarray:
    """Give the number of each name's gene in each of `SPECIES`, or -1."""
    keys = pd.Index(keys_of(names).to_numpy(zero_copy_only=False), object)
    return np.array([genes[known.get_indexer(keys)] for known, genes in _by_species()])


@cache
def _by_species() -> list[tuple[pd.Index, np.ndarray]]:
    """Give each species' names, which keep their hash table, and their genes. The last gene is for no name."""
    names, genes, is_mouse = (_table()[column].to_numpy() for column in ("name", "gene", "mouse"))
    return [(pd.Index(names[rows], object), np.append(genes[rows], -1)) for rows in (~is_mouse, is_mouse)]


@cache
def families() -> np.ndarray:
    """Give the number that each gene shares with its orthologues, or -1. The last entry is for gene -1."""
    known = _table().select(["gene", "family"]).drop_null()
    numbers = np.full(pc.max(_table()["gene"]).as_py() + 2, -1)
    numbers[known["gene"].to_numpy()] = known["family"].to_numpy()
    return numbers


@cache
def mitochondrial_names() -> pa.Array:
    """Give every name of a mitochondrial gene."""
    return _table()["name"].filter(_table()["mitochondrial"]).combine_chunks()
