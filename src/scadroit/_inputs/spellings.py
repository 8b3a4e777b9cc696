"""Reduce gene names to keys that their different spellings share. Whole lists are handled at once, by Arrow."""

from __future__ import annotations

from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

NO_NAME = ["", "-", "?", ".", "NA", "N/A", "NaN", "nan", "None", "<NA>"]
_VERSIONED = r"ENS[A-Z]*G\d+(?:\.\d+)?"
_AROUND_SYMBOL = (
    rf"^{_VERSIONED}[-|_:;,. ]+(\w*[A-Za-z])|[-|_:;,. (]+{_VERSIONED}\)?$"
    r"|\|.*| \(\d+\)$"  # a further field, such as an Entrez id
    r"|^(?:GRC[hm]\d+|hg\d\d|mm\d\d)[-_.]+"  # the genome, which Cell Ranger adds if there are two
)


def as_arrow(names: pd.Index) -> pa.Array:
    """Give the names as text, with null where a gene has none."""
    text = pa.array(names.astype(str), pa.large_string(), from_pandas=True)
    return _named(text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text)


def _named(names: pa.Array) -> pa.Array:
    unnamed = pc.is_in(names, pa.array(NO_NAME, names.type))
    return pc.if_else(unnamed, None, names) if unnamed.true_count else names


def _replaced(names: pa.Array, pattern: str, replacement: str, where: pa.Array) -> pa.Array:
    """Run a regular expression only on the names that may need it."""
    if not where.true_count:
        return names
    where = where.fill_null(False)
    return pc.replace_with_mask(names, where, pc.replace_substring_regex(names.filter(where), pattern, replacement))


def containing(names: pa.Array, *parts: str) -> pa.Array:
    """Mask the names that hold any of these parts. One search of all the text spares most lists the work."""
    text = (names.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    masks = [pc.match_substring(names, part) for part in parts if part.encode() in text]
    return reduce(pc.or_, masks, pa.array(np.zeros(len(names), bool))).fill_null(False)


def ensembl_ids(names: pa.Array) -> pa.Array:
    """Give the Ensembl gene id in each name, without its version, or null."""
    return pc.struct_field(pc.extract_regex(names, r"(?:^|[^A-Za-z0-9])(?P<id>ENS[A-Z]*G\d{6,})"), 0)


def symbols(names: pa.Array) -> pa.Array:
    """Give the symbol in each compound name, and other names as they are."""
    names = pc.utf8_trim_whitespace(names)
    names = _replaced(names, "_PAR_Y", "", containing(names, "_PAR_Y"))
    compound = containing(names, "ENS", "|", " ", "GRC", "hg", "mm")
    return _named(_replaced(names, _AROUND_SYMBOL, r"\1", compound))


def _dotted(names: pa.Array) -> pa.Array:
    names = pc.replace_substring(names, "-", ".")
    return _replaced(names, r"[^A-Za-z0-9.]", ".", pc.invert(pc.ascii_is_alnum(names)))


def r_names(names: pa.Array) -> pa.Array:
    """Rewrite symbols as R does, but for the X that it puts before a digit, which is taken off."""
    return _dotted(_replaced(names, r"^X(\d)", r"\1", pc.starts_with(names, "X")))


def capitals(names: pa.Array) -> pa.Array:
    """Spell symbols so that neither letter case nor R's rewriting matters."""
    return pc.ascii_upper(r_names(names))


def unambiguous(keys: pa.Array, names: pa.Array) -> pa.Array:
    """Blank the keys that different names lead to."""
    if len(keys.drop_null().unique()) == len(keys) - keys.null_count:
        return keys
    spellings = (
        pa.table({"key": keys, "name": names})
        .group_by("key", use_threads=False)
        .aggregate([("name", "count_distinct")])
    )
    shared = spellings["key"].filter(pc.greater(spellings["name_count_distinct"], 1))
    return pc.if_else(pc.is_in(keys, shared.combine_chunks()), None, keys)
