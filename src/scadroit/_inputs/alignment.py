"""Line the mixtures' genes up with the reference, and account for what was lost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scadroit._inputs.containers import in_memory
from scadroit._inputs.gene_names import (
    NameMatch,
    are_row_numbers,
    best_match,
    identifiers,
    is_gene,
    is_mitochondrial,
    listed_genes,
    names_of,
)
from scadroit._inputs.values import Expression
from scadroit._messages import MissingError, choices, either, listing, option, warn
from scadroit._reference.reference import Reference

MIN_GENES = 10
_MARKER_FOLD = 2
_MIN_RNA_SHARE = 0.02
_MAX_GENES = 100_000  # more rows than this are spots, not genes
_RULE_TEXT = {
    "exact": "exactly",
    "ensembl_id": "by Ensembl id without its version",
    "compound_name": "by the symbol in a compound name",
    "r_name": "as R rewrites names",
    "letter_case": "ignoring letter case",
    "gene_table": "by another id or a former symbol",
    "orthologue": "as orthologues",
}


@dataclass(frozen=True)
class Alignment:
    """How the columns of the mixtures map to the genes of the reference."""

    reference: Reference
    """With repeated genes summed."""
    targets: np.ndarray
    """The reference's gene for each column, or -1."""
    usable: np.ndarray
    """Mask of the reference's genes that are shared, allowed by the user and not mitochondrial."""
    genes_given: bool
    report: dict[str, Any]


def gene_list(genes: Sequence[str]) -> pd.Index:
    """Check the user's own list of genes."""
    if isinstance(genes, str) or np.asarray(genes).dtype == bool:
        raise ValueError(option("genes") + " takes a list of gene names, such as list(data.var_names[mask]).")
    return pd.Index([str(name) for name in genes]).unique()


def warn_of_unknown_genes(wanted: pd.Index, found: np.ndarray) -> None:
    """Name the genes of the user's list that could not be found."""
    if not found.any():
        raise MissingError(
            "None of the names in " + option("genes") + f" was found: {listing(wanted)}. Use names as in .var_names."
        )
    if not found.all():
        warn(
            f"{(~found).sum():,} names in "
            + option("genes")
            + f" were not found and are left out: {listing(wanted[~found])}."
        )


def align(
    expression: Expression,
    reference: Reference,
    *,
    gene_symbols: str | None = None,
    mask_var: np.ndarray | None = None,
    genes: Sequence[str] | None = None,
) -> Alignment:
    """Match by name, sum repeated genes on both sides, and refuse if too few are left."""
    var = expression.var
    measured = is_gene(var)
    ours = identifiers(var)
    if gene_symbols is not None:
        if gene_symbols not in var:
            raise MissingError(
                option("gene_symbols", gene_symbols)
                + f" is no column of .var. Choose from {choices(gene_symbols, var.columns)}."
            )
        match, _, their_column = best_match(pd.DataFrame(index=names_of(var[gene_symbols])[measured]), reference.var)
        our_column: str | None = gene_symbols
    else:
        match, our_column, their_column = best_match(ours[measured], reference.var)
    if _is_too_few(match, reference):
        raise ValueError(_mismatch(expression, reference, match.n_shared, ours))
    if our_column is None and are_row_numbers(ours.index):
        warn("The genes have numbers for names, so they are matched by position. Set .var_names to be sure of them.")

    reference, group_genes, repeated = _merge_repeats(reference, match.theirs, match.n_shared)
    targets = np.full(len(var), -1)
    targets[measured] = np.append(group_genes, -1)[match.ours]
    columns_per_gene = np.bincount(targets[targets >= 0], minlength=len(reference.var))
    repeated = repeated.union(reference.var.index[columns_per_gene > 1])
    _warn_of_guesses(match, repeated)

    shared = columns_per_gene > 0
    mitochondrial = is_mitochondrial(reference.var) | _as_mask(targets[is_mitochondrial(ours)], len(shared))
    usable = shared & ~mitochondrial & ~reference.unmeasured
    if mask_var is not None:
        usable &= ~_as_mask(targets[~mask_var], len(shared))
    if genes is not None:
        wanted = gene_list(genes)
        (in_reference, found_there), (in_mixtures, found_here) = (
            listed_genes(reference.var, wanted),
            listed_genes(ours, wanted),
        )
        warn_of_unknown_genes(wanted, found_there | found_here)
        usable &= in_reference | _as_mask(targets[in_mixtures], len(shared))
    elif reference.params["genes"] == "list":
        usable &= reference.selected

    report = {
        "n_mixture_genes": len(var),
        "n_reference_genes": len(reference.var),
        "n_shared": match.n_shared,
        "matched_by": match.counts,
        "mixture_names": our_column or "var_names",
        "reference_names": their_column or "var_names",
        "duplicates": repeated.to_numpy(dtype=object),
        "n_mitochondrial": int((shared & mitochondrial).sum()),
        "n_usable": int(usable.sum()),
        "types_without_markers": _types_without_markers(reference, usable, mitochondrial),
    }
    if usable.sum() < len(reference.types):
        raise ValueError(
            f"Only {usable.sum()} of the {match.n_shared:,} shared genes are left after gene lists, masks and "
            f"mitochondrial genes, too few for {len(reference.types)} cell types. Allow more genes, or choose "
            "fewer types with " + option("cell_types") + "."
        )
    if len(report["types_without_markers"]):
        warn(
            f"No marker gene of {listing(report['types_without_markers'])} is among the genes in use, so their "
            "shares are unreliable. Allow more genes, merge them with related types, or leave them out with "
            + option("cell_types")
            + "."
        )
    return Alignment(reference, targets, usable, genes is not None or reference.params["genes"] == "list", report)


def _warn_of_guesses(match: NameMatch, repeated: pd.Index) -> None:
    if match.species:
        warn(
            f"The mixtures have {match.species[0]} gene names and the reference {match.species[1]} ones, so "
            f"{match.n_shared:,} genes are matched as orthologues. Markers differ between species, and a reference of "
            "the mixtures' own is more accurate."
        )
    elif len(repeated):
        warn(f"{len(repeated):,} genes occur more than once, and their counts are summed: {listing(repeated)}.")
    if not match.species and match.counts.get("letter_case", 0) > match.n_shared / 10:
        warn(
            f"{match.counts['letter_case']:,} of {match.n_shared:,} genes match only if letter case is ignored. Check "
            "that both are of one species: orthologues are known only for human and mouse."
        )


def describe(report: dict[str, Any]) -> str:
    """Put a matching report into words."""
    rules = ", ".join(f"{count:,} {_RULE_TEXT[rule]}" for rule, count in report["matched_by"].items())
    lines = [
        f"{report['n_shared']:,} genes are shared by the mixtures ({report['n_mixture_genes']:,} genes, from "
        f"{report['mixture_names']}) and the reference ({report['n_reference_genes']:,}, from "
        f"{report['reference_names']}): {rules}.",
        f"{report['n_usable']:,} of them can be used; {report['n_mitochondrial']:,} are mitochondrial.",
    ]
    if "n_expressed" in report:
        lines.append(f"{report['n_expressed']:,} of those have counts in both the mixtures and the reference.")
    if len(report["duplicates"]):
        lines.append(f"Repeated genes were summed: {listing(report['duplicates'])}.")
    if len(report["types_without_markers"]):
        lines.append(f"Types that lost all their markers: {listing(report['types_without_markers'])}.")
    return "\n".join(lines)


def _is_too_few(match: NameMatch, reference: Reference) -> bool:
    if match.n_shared < min(MIN_GENES, len(reference.var)):
        return True
    if match.n_shared >= min(len(match.ours), len(match.theirs)) / 4:  # as with a targeted panel
        return False
    # Lists of symbols hold ids for the genes that have none, so ids meet some of them: all barely expressed.
    totals = reference.cpm.sum(axis=0)
    return totals[match.theirs >= 0].sum() < _MIN_RNA_SHARE * totals.sum()


def _as_mask(targets: np.ndarray, n_genes: int) -> np.ndarray:
    mask = np.zeros(n_genes, bool)
    mask[targets[targets >= 0]] = True
    return mask


def _merge_repeats(reference: Reference, groups: np.ndarray, n_groups: int) -> tuple[Reference, np.ndarray, pd.Index]:
    """Give the reference with each group summed into its most expressed gene, those genes, and the repeated names."""
    matched = np.flatnonzero(groups >= 0)
    group_genes = np.empty(n_groups, np.intp)
    if len(matched) == n_groups:
        group_genes[groups[matched]] = matched
        return reference, group_genes, reference.var.index[:0]
    matched = matched[np.argsort(-reference.mean.sum(axis=0)[matched], kind="stable")]
    group_genes = matched[np.unique(groups[matched], return_index=True)[1]]
    into = np.arange(len(groups))
    into[matched] = group_genes[groups[matched]]
    merged = (into != np.arange(len(into))) & reference.mean.any(axis=0)  # an antibody of a gene's name has no counts
    return reference.merge_genes(into), group_genes, reference.var.index[into[merged]].unique()


def _types_without_markers(reference: Reference, usable: np.ndarray, mitochondrial: np.ndarray) -> np.ndarray:
    """Name the types that stand out from every other in some selected genes, none of which can be used."""
    genes = np.flatnonzero(reference.selected & ~mitochondrial)
    if usable[genes].all():
        return np.array([], dtype=object)
    cpm = reference.cpm[:, genes]
    markers = cpm > _MARKER_FOLD * np.partition(cpm, -2, axis=0)[-2]
    return reference.types[markers.any(axis=1) & ~markers[:, usable[genes]].any(axis=1)].to_numpy(dtype=object)


def _mismatch(expression: Expression, reference: Reference, n_shared: int, ours: pd.DataFrame) -> str:
    rows = in_memory(expression.adata.obs[[]])
    if len(rows) <= _MAX_GENES and not are_row_numbers(rows.index):
        transposed = best_match(rows, reference.var)[0]
        if not _is_too_few(transposed, reference):
            return (
                f"The mixtures look transposed: {transposed.n_shared:,} of their obs_names are genes of the reference, "
                f"but only {n_shared} of their var_names. Samples belong in rows: "
                + either("transpose with data = data.T.", "say where the genes are, with --genes-in rows or columns.")
            )
    better, column, _ = best_match(ours, reference.var)
    raw = None if expression.use_raw else expression.adata.raw
    if not _is_too_few(better, reference):
        remedy = (
            f"Matching by {column or 'var_names'!r} would share {better.n_shared:,}: leave out "
            + option("gene_symbols")
            + "."
        )
    elif raw is not None and not _is_too_few(best_match(identifiers(in_memory(raw.var)), reference.var)[0], reference):
        remedy = ".raw has more of them: " + expression.call_with(option("use_raw", True)) + "."
    elif ours.index[:100].astype(str).str.match(r"ENS[A-Z]*T\d|[NX][MR]_\d").any():
        remedy = "These are transcripts: sum them to genes first, as tximport or Salmon's --geneMap does."
    else:
        remedy = (
            "Symbols, Ensembl ids and Entrez ids of human and mouse are translated. For other species or names, such "
            "as probes, add a column of the other side's kind of names."
        )
    return (
        f"Too few shared genes: {n_shared:,} of the mixtures' {len(ours):,} ({listing(ours.index[:3])}, ...) are among "
        f"the reference's {len(reference.var):,} ({listing(reference.var.index[:3])}, ...)"
        f"{', and they hold almost none of its RNA' if n_shared >= MIN_GENES else ''}. " + remedy
    )
