"""Judge a stored result in a few plain sentences. Whatever the result lacks goes unmentioned."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from scadroit._messages import either, listing, logger, option
from scadroit._model.lookalikes import too_shallow
from scadroit._model.settings import Settings
from scadroit._storage.results import Result

type Suitability = Literal["good", "partial", "poor", "unchecked"]

_RARE = 0.005  # a type under this mean share is too rare to judge, unless it reaches `_COMMON` somewhere
_COMMON = 0.1
_NOTABLE = 0.05  # the unexplained share that complete references stay under
_STANDS_OUT = 0.2  # by this much more unexplained than the median sample
_GOOD = 0.9  # of the tissue, explained by types that are not contradicted
_POOR = 0.5  # of the estimate, in types that are
_MOST_NAMED = 12


@dataclass(frozen=True)
class Verdict:
    """Findings under their headings, in the order in which to read them."""

    suitability: Suitability
    findings: dict[str, str]
    steps: list[str]
    """What to do next."""
    trust: pd.Series
    """A few words on each type, the largest first."""

    def lines(self) -> list[str]:
        """Give the verdict as text."""
        return [*map(": ".join, self.findings.items()), f"Next: {' '.join(self.steps)}"]


def log_verdict(result: Result) -> None:
    """Log the verdict, and spend nothing on it if nobody listens."""
    if logger.isEnabledFor(logging.INFO):
        logger.info("\n".join(judge(result).lines()))


def judge(result: Result) -> Verdict:
    """Say whether the reference suits the data, what can be trusted, what stands out, and what to do."""
    shares, labels = result.proportions.mean().sort_values(ascending=False), result.labels
    unexplained = pd.Series(result.unexplained, result.proportions.index)
    rest = float(np.nan_to_num(unexplained.mean()))
    support = result.record.get("support", pd.DataFrame(columns=["support"]))["support"].reindex(shares.index)
    rare = ~((shares >= _RARE) | (result.proportions.max()[shares.index] >= _COMMON))
    doubts = _doubts(result, support)[~rare]
    doubts = doubts[doubts != ""]
    sums, shallow = _lookalike_groups(result, shares.index[~rare])

    trust = pd.Series(np.where(support.isna(), "unchecked", "trusted"), shares.index, dtype=object)
    trust[[name for group in sums for name in group]] = "only in a sum"
    trust[doubts.index], trust[rare] = "not trusted: " + doubts, "absent or rare"
    named = labels[shares.index] + " (" + shares.map(_percent).astype(object) + ")"
    groups = [f"{' + '.join(labels[group])} ({_percent(shares[group].sum())})" for group in sums]
    suitability, opening = _suitability(shares, support, rest, result.record.get("contradiction"))
    odd = _odd_rows(result, unexplained)
    findings = {
        "Reference": opening,
        "Trust": _series(named[trust == "trusted"]),
        "Trust only the sum": _series(groups),
        "Do not trust": _series(f"{labels[name]} ({_percent(shares[name])}; {why})" for name, why in doubts.items()),
        "No markers to check by": _series(named[trust == "unchecked"]) * (suitability != "unchecked"),
        "Absent or rare": _series(_with_cautions(result, shares.index[rare])),
        "Depth": "A typical row has too few counts to tell most types apart, so single rows are rough." * shallow,
        "Unexplained": _unexplained(result, rest) if unexplained.notna().any() else "",
        "Rows": _rows(result, odd),
    }
    if suitability == "poor":  # then the few types that pass do so by chance as often as not
        trust[:] = "not trusted: the reference does not suit"
        remedy = "Use a reference of the same tissue and species, and check that each gene has its own name."
        return Verdict(suitability, {"Reference": opening}, [remedy], trust)
    drop = "Merge the doubtful types with related ones in the reference, or leave them out with " + option("cell_types")
    add_up = "Add look-alikes up with " + either("scadroit.tl.merge_types.", "--merge NAME=A,B.")
    steps = {
        "Look up the genes in excess, and add the cell type that they mark to the reference.": rest >= _NOTABLE,
        drop + ".": len(doubts) > 0,
        add_up: len(sums) > 0,
        "Average over neighbours, use larger bins, or use coarser labels.": shallow,
        "Check the origin and quality of the rows that stand out before you use them.": len(odd) > 0,
        "Compare a type between rows: such differences are more certain than the shares themselves.": True,
    }
    found = {heading: text for heading, text in findings.items() if text}
    return Verdict(suitability, found, [step for step, applies in steps.items() if applies], trust)


def unknown_markers(result: Result) -> list[tuple[float, list[str]]]:
    """Give the mean share and the markers of each learned component that has any, the largest first."""
    unknown = result.record.get("unknown", pd.DataFrame(columns=["share", "markers"]))
    largest = unknown.sort_values("share", ascending=False)[["share", "markers"]].to_numpy()
    return [(share, genes.split(", ")) for share, genes in largest if genes]


def _suitability(
    shares: pd.Series, support: pd.Series, rest: float, contradiction: str | None
) -> tuple[Suitability, str]:
    if contradiction:
        return "poor", f"It does not suit these data, so do not use these proportions: {contradiction}."
    if support.isna().all():
        return "unchecked", "Its types' markers were not checked against these data."
    contradicted = shares[support < Settings.min_support].sum()
    sound = (1 - rest) * (1 - contradicted)
    borne_out = shares[support >= Settings.min_support].sum()
    evidence = (
        f"Types whose markers bear them out make up {_percent(borne_out)} of the estimate, and {_percent(rest)} of "
        "the RNA is unexplained."
    )
    if sound >= _GOOD:
        return "good", f"It suits these data. {evidence}"
    if contradicted <= _POOR:
        return "partial", f"It suits these data in part. {evidence}"
    return "poor", f"It does not suit these data, so do not use these proportions. {evidence}"


def _cautions(result: Result) -> pd.Series:
    """Give what was noted about each type when the reference was built."""
    record = result.record
    return pd.Series(record.get("cautions", ""), record.get("cell_types", result.labels.index), dtype=object)


def _with_cautions(result: Result, names: pd.Index) -> list[str]:
    cautions = _cautions(result)
    return [result.labels[name] + (f" ({cautions[name]})" if cautions.get(name) else "") for name in names]


def _doubts(result: Result, support: pd.Series) -> pd.Series:
    """Give the reasons not to trust each type, or an empty string."""
    cautions, unmarked = _cautions(result), set(result.record.get("matching", {}).get("types_without_markers", ()))

    def reasons(name: str) -> Iterable[str]:
        if support[name] < Settings.min_support:
            yield f"its markers are at {_percent(support[name])} of the expected level"
        elif {name, result.labels[name]} & unmarked:
            yield "none of its markers is among the genes"
        yield cautions.get(name, "")

    return pd.Series([", ".join(filter(None, reasons(name))) for name in support.index], support.index, dtype=object)


def _lookalike_groups(result: Result, names: pd.Index) -> tuple[list[pd.Index], bool]:
    """Join each type with its closest look-alike. If most pairs look alike, the rows are too shallow instead."""
    pairs = result.record.get("lookalikes", pd.DataFrame(columns=["first", "second"]))
    if too_shallow(len(pairs), result.proportions.shape[1]):
        return [], True
    ends = np.array([names.get_indexer(pairs[end]) for end in ("first", "second")])
    ends = ends[:, (ends >= 0).all(axis=0)]
    # Pairs are stored closest first. Joining them all would chain most types into one sum.
    ends = ends[:, np.unique(ends.T.ravel(), return_index=True)[1] // 2]
    n_groups, group_of = sparse.csgraph.connected_components(
        sparse.coo_array((np.ones(ends.shape[1]), ends), (len(names), len(names)))
    )
    return [group for k in range(n_groups) if len(group := names[group_of == k]) > 1], False


def _unexplained(result: Result, rest: float) -> str:
    if rest < _NOTABLE:
        return f"Little: {_percent(rest)} of the RNA on average."
    text = f"{_percent(rest)} of the RNA, on average, fits no type of the reference, and is left out of the shares."
    parts = [f"{', '.join(genes[:5])} ({_percent(share)})" for share, genes in unknown_markers(result)]
    return f"{text} It is marked by {'; '.join(parts)}." if parts else text


def _odd_rows(result: Result, unexplained: pd.Series) -> pd.Index:
    """Give the rows that stand out, the least explained first. On a slide, much unexplained RNA marks a region."""
    adata, column = result.target.adata, f"{result.key}_outlier"
    odd = np.asarray(adata.obs[column], bool) if column in adata.obs.columns else np.zeros(len(unexplained), bool)
    if "spatial" not in adata.obsm:
        odd = odd | (unexplained > unexplained.median() + _STANDS_OUT).to_numpy()
    return unexplained[odd].sort_values(ascending=False).index


def _rows(result: Result, odd: pd.Index) -> str:
    n_rows, n_empty = len(result.proportions), result.record.get("n_without_estimate", 0)
    unlike = f"Unlike the rest, {len(odd):,} of {n_rows:,}: {listing(odd)}." if len(odd) else "None stands out."
    return " ".join([unlike] * (n_rows > 2) + [f"Without usable counts: {n_empty:,}."] * bool(n_empty))


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0995 else f"{share:.1%}"


def _series(items: Iterable[str]) -> str:
    items = list(items)
    more = f" and {len(items) - _MOST_NAMED} more" * (len(items) > _MOST_NAMED)
    return ", ".join(items[:_MOST_NAMED]) + more + "." if items else ""
