"""Look names up in the table of human and mouse genes, which `scripts/make_gene_table.py` builds.

Each row is a name of a gene: an Ensembl id, an Entrez id, its symbol or a former one, in `capitals`. It is
read on first use.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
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
    keys = keys_of(names).dictionary_encode()
    genes = np.full((len(SPECIES), len(keys.dictionary)), -1)
    for kind in np.unique(_kinds(keys.dictionary)):
        part = _names_of_kind(kind)
        positions = pc.index_in(part["name"], keys.dictionary)
        hits = part.select(["gene", "mouse"]).filter(positions.is_valid())
        genes[hits["mouse"].to_numpy().astype(int), positions.drop_null().to_numpy()] = hits["gene"].to_numpy()
    return genes[:, keys.indices.to_numpy()]


def _kinds(keys: pa.Array) -> np.ndarray:
    """Tell symbols, Entrez ids and Ensembl ids roughly apart, so that most of the table need not be searched."""
    is_long = pc.binary_length(keys).to_numpy() >= len("ENSG00000000003")
    return np.asarray(pc.ascii_is_decimal(keys)) + 2 * (is_long & np.asarray(pc.starts_with(keys, "ENS")))


@cache
def _names_of_kind(kind: int) -> pa.Table:
    return _table().filter(_kinds(_table()["name"].combine_chunks()) == kind)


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
