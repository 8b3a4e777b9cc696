"""Match the genes of the mixtures to those of the reference, without changing either's names."""

from __future__ import annotations

import re
from collections.abc import Callable, Sized
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scadroit._inputs import gene_table
from scadroit._inputs.labels import as_text
from scadroit._inputs.spellings import (
    NO_NAME,
    as_arrow,
    capitals,
    containing,
    ensembl_ids,
    r_names,
    symbols,
    unambiguous,
)

_OTHER_THAN_SYMBOL = r"ENS(MUS)?G\d|^(\d+|ND\dL?|COX\d|ATP\d|CYTB)$"  # the last are NCBI's, for MT-ND1 and so on
_NO_GENE = (
    r"(?i)^(?:neg(?:ative)?[-_ ]?(?:control|prb|probe)|(?:unassigned|deprecated)[-_]?(?:codeword|ENS)|blank[-_. ]?\d"
    r"|negative\d|systemcontrol|falsecode|intergenic[-_]region|antisense[-_]|ERCC[-_.]\d{5})"
)
_ENTREZ_HEADING = re.compile(r"entrez|ncbi|^gene.?ids?$", re.IGNORECASE)
_DENSE_IDS = 22_800  # up to here, numbers of any kind are often someone's Entrez id: at most 74% of a stretch
_MANY_GENES = 1000

type _Rules = dict[str, Callable[[pa.Array, int], pa.Array]]
"""Each turns the names of side 0 or 1 into keys. They are tried in order, on the genes that are still unmatched."""

_SPELLINGS: _Rules = {
    "exact": lambda names, _: names,
    "ensembl_id": lambda names, _: ensembl_ids(names),
    "compound_name": lambda names, _: symbols(names),
    "r_name": lambda names, _: unambiguous(r_names(symbols(names)), names),
    "letter_case": lambda names, _: unambiguous(capitals(symbols(names)), names),
}


@dataclass(frozen=True)
class NameMatch:
    """Genes that match share a group number. Unmatched genes have -1."""

    ours: np.ndarray
    theirs: np.ndarray
    counts: dict[str, int]
    """Number of groups that each rule found."""
    species: tuple[str, ...] = ()
    """Of each side, if they differ."""

    @property
    def n_shared(self) -> int:
        """Number of groups."""
        return sum(self.counts.values())


def match_names(ours: pd.Index, theirs: pd.Index) -> NameMatch:
    """Match two lists of names by their spelling, and what is left through the table of human and mouse genes."""
    return _with_table(_match_spellings(ours, theirs), ours, theirs)


def _match_spellings(ours: pd.Index, theirs: pd.Index) -> NameMatch:
    if ours.equals(theirs) and ours.is_unique and not ours.hasnans:
        return NameMatch(np.arange(len(ours)), np.arange(len(ours)), {"exact": len(ours)})
    return _extend(_no_match(ours, theirs), _SPELLINGS, ours, theirs)


def _no_match(ours: Sized, theirs: Sized) -> NameMatch:
    return NameMatch(np.full(len(ours), -1), np.full(len(theirs), -1), {})


def _extend(match: NameMatch, rules: _Rules, *sides: pd.Index) -> NameMatch:
    names = [as_arrow(side) for side in sides]
    groups, counts = [match.ours.copy(), match.theirs.copy()], dict(match.counts)
    for rule_name, rule in rules.items():
        unmatched = [np.flatnonzero(group < 0) for group in groups]
        if not all(map(len, unmatched)):
            break
        keys = [rule(names[side].take(left), side) for side, left in enumerate(unmatched)]
        common = keys[0].filter(pc.is_in(keys[0], keys[1], skip_nulls=True)).unique()
        for group, left, side_keys in zip(groups, unmatched, keys, strict=True):
            found = pc.index_in(side_keys, common).fill_null(-1).to_numpy()
            group[left[found >= 0]] = found[found >= 0] + sum(counts.values())
        if len(common):
            counts[rule_name] = len(common)
    return NameMatch(groups[0], groups[1], counts)


def _with_table(match: NameMatch, ours: pd.Index, theirs: pd.Index) -> NameMatch:
    """Add other ids and former symbols. Between species, orthologues go before names that merely look alike."""
    by_case = match.counts.get("letter_case", 0) > match.n_shared / 10
    if not by_case and (match.ours.min(initial=0) >= 0 or match.theirs.min(initial=0) >= 0):
        return match
    (first, our_share), (second, their_share) = _species(ours), _species(theirs)
    if not (our_share and their_share):
        return match

    def keys(names: pa.Array, side: int) -> pa.Array:
        genes = gene_table.look_up(names)[(first, second)[side]]
        genes = genes if first == second else gene_table.families()[genes]
        return pa.array(genes, mask=genes < 0)

    if first == second:
        return _extend(match, {"gene_table": keys}, ours, theirs)
    if min(our_share, their_share) < 0.25:  # some other species
        return match
    match = _extend(_no_match(ours, theirs), {"orthologue": keys} | _SPELLINGS, ours, theirs)
    return replace(match, species=(gene_table.SPECIES[first], gene_table.SPECIES[second]))


def _species(names: pd.Index) -> tuple[int, float]:
    """Give the likelier species of the table, and the share of the names that it has."""
    some = names[:: 1 + len(names) // _MANY_GENES].astype(str).fillna("")
    if _are_numbers(some) and (are_row_numbers(names) or not _are_entrez_ids(some)):
        return 0, 0.0
    known = gene_table.look_up(as_arrow(some)) >= 0
    # Most symbols are in both, and mouse ones are written Actb. In capitals, the others decide.
    is_mouse_style = np.array([not name.isupper() for name in some.tolist()], bool)
    species = int(np.argmax((known * (1 + 0.1 * np.array([~is_mouse_style, is_mouse_style]))).sum(axis=1)))
    return species, known[species].mean()


def _are_entrez_ids(names: pd.Index) -> bool:
    numbers = [name for name in names[:: 1 + len(names) // _MANY_GENES].astype(str).fillna("") if name.isdecimal()]
    numbers = [name for name in numbers if int(name) <= _DENSE_IDS] or numbers
    return bool(numbers) and bool((gene_table.look_up(as_arrow(pd.Index(numbers))) >= 0).mean(axis=1).max() > 0.85)


def names_of(column: pd.Series) -> pd.Index:
    """Give a column as text, with an empty string where a gene has no name."""
    if pd.api.types.infer_dtype(column) != "string":
        column = column.astype(object).map(as_text, na_action="ignore")
    return pd.Index(column.mask(column.isin(NO_NAME)).fillna("").astype(str))


def identifiers(var: pd.DataFrame) -> pd.DataFrame:
    """Keep the columns of `var` that could name genes: text, or Entrez ids, that differ from gene to gene."""
    columns = {}
    for name, column in var.items():
        if isinstance(name, str) and (column.dtype.kind in "OU" or _ENTREZ_HEADING.search(name)):
            if len(column) > _MANY_GENES and column.nunique() < 10:  # such as the genome, spared the work below
                continue
            names = names_of(column)
            if (given := names[names != ""]).nunique() > len(given) / 2:
                columns[name] = names.to_numpy(dtype=object)
    return pd.DataFrame(columns, index=var.index.rename(None))


def best_match(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[NameMatch, str | None, str | None]:
    """Match two tables of `identifiers` by their indexes or, if that leaves many out, by the best pair of columns."""
    n_possible = min(len(ours), len(theirs))
    pairs = list(product(_columns_of_names(ours), _columns_of_names(theirs)))

    @cache
    def spelled(our_column: str | None, their_column: str | None) -> NameMatch:
        sides = _names(ours, our_column), _names(theirs, their_column)
        return _match_spellings(*sides) if _are_of_one_kind(*sides) else _no_match(*sides)

    def looked_up(our_column: str | None, their_column: str | None) -> NameMatch:
        return _with_table(spelled(our_column, their_column), _names(ours, our_column), _names(theirs, their_column))

    def best_of(matcher: Callable[..., NameMatch]) -> tuple[NameMatch, str | None, str | None]:
        best: tuple[NameMatch, str | None, str | None] = _no_match(ours, theirs), None, None
        for pair in pairs:
            if best[0].n_shared < 0.9 * n_possible and (match := matcher(*pair)).n_shared > 1.1 * best[0].n_shared:
                best = match, *pair
        return best

    # The objects' own columns go before the table, which may be of another release.
    match, *pair = best_of(spelled)
    return (looked_up(*pair), pair[0], pair[1]) if match.n_shared >= n_possible / 2 else best_of(looked_up)


def _columns_of_names(table: pd.DataFrame) -> list[str | None]:
    """Leave out numbers that are no Entrez ids, such as lengths or positions, which would meet ids by chance."""
    words = [name for name in table if not _are_numbers(pd.Index(table[name]))]
    ids = [
        name
        for name in table
        if name not in words and (_ENTREZ_HEADING.search(name) or _are_entrez_ids(pd.Index(table[name])))
    ]
    return [*words, None, *ids] if _are_numbers(table.index) else [None, *words, *ids]


def _are_of_one_kind(ours: pd.Index, theirs: pd.Index) -> bool:
    if ours.equals(theirs) or not (_are_numbers(ours) or _are_numbers(theirs)):
        return True
    return not (are_row_numbers(ours) or are_row_numbers(theirs)) and _are_entrez_ids(ours) == _are_entrez_ids(theirs)


def _are_numbers(names: pd.Index) -> bool:
    given = [str(name) for name in names[:: 1 + len(names) // 200].tolist() if name]
    return sum(name.replace(".", "", 1).isdecimal() for name in given) > 0.9 * len(given)


def are_row_numbers(names: pd.Index) -> bool:
    """Tell the names that anndata and R give to genes that have none."""
    first = [str(name) for name in names[:20]]
    return len(first) > 3 and any(first == [str(start + k) for k in range(len(first))] for start in (0, 1))


def _names(table: pd.DataFrame, column: str | None) -> pd.Index:
    return table.index if column is None else pd.Index(table[column])


def is_mitochondrial(table: pd.DataFrame) -> np.ndarray:
    """Mask the genes that any of their `identifiers` marks as mitochondrial."""
    found = np.zeros(len(table), bool)
    for column in _columns_of_names(table):
        given = _names(table, column)
        names = as_arrow(given)
        is_marked = containing(pc.ascii_lower(names), "mt")
        marks = pc.match_substring_regex(symbols(names.filter(is_marked)), "^mt[-.:_]", ignore_case=True)
        is_marked = pc.replace_with_mask(is_marked, is_marked, marks)
        has_others = pc.any(pc.match_substring_regex(names, _OTHER_THAN_SYMBOL)).as_py()
        if has_others and not (_are_numbers(given) and (are_row_numbers(given) or not _are_entrez_ids(given))):
            is_marked = pc.or_(is_marked, pc.is_in(gene_table.keys_of(names), gene_table.mitochondrial_names()))
        found |= is_marked.fill_null(False).to_numpy(zero_copy_only=False)
    return found


def is_gene(var: pd.DataFrame) -> np.ndarray:
    """Mask the features that measure a gene's RNA, unlike antibodies, guides, control probes, blanks and spike-ins."""
    found = ~pc.match_substring_regex(as_arrow(var.index), _NO_GENE).fill_null(False).to_numpy(zero_copy_only=False)
    for name in var.columns.intersection(["feature_types", "feature_type"]):
        # CELLxGENE keeps biotypes under this name.
        if (is_rna := var[name].isin(["Gene Expression"]).to_numpy()).any():
            found &= is_rna | var[name].isna().to_numpy()
    return found


def listed_genes(table: pd.DataFrame, wanted: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Mask the genes of a table of `identifiers` that the user listed, and the listed names that were found."""
    matches = [match_names(wanted, _names(table, column)) for column in _columns_of_names(table)]
    return np.any([match.theirs >= 0 for match in matches], 0), np.any([match.ours >= 0 for match in matches], 0)
