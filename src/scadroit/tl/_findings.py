"""What a fit has found beside the proportions: look-alikes, support and unknown types, over all libraries."""

from __future__ import annotations

import numpy as np
import pandas as pd

from scadroit._messages import either, listing, option, warn
from scadroit._methods._solve import Fit
from scadroit._model.lookalikes import LOOKALIKE_ERROR, too_shallow
from scadroit._model.settings import Settings

_N_NAMED_MARKERS = 10


def contradiction(fit: Fit) -> str | None:
    """Say how the types' own markers contradict a library's result, if they do."""
    types, support = fit.problem.reference.types, fit.support
    if not support.is_contradicted(fit.learned.model.platform_variance, Settings()):
        return None
    if support.is_unrelated(fit.learned.model.platform_variance, Settings()):
        return f"the genes' levels are unrelated to the reference's (correlation {support.correlation:.2f})"
    worst = types[np.argsort(np.nan_to_num(support.shares * np.log(support.ratios)))[:3]]
    return (
        f"the markers of {listing(worst)} and the other types are at {support.overall:.0%} of the level that the best "
        "fit implies"
    )


def refuse_unsupported(fit: Fit, library: str | None) -> None:
    """Refuse a library whose result is contradicted."""
    if cause := contradiction(fit):
        raise ValueError(
            f"The reference does not suit {'these mixtures' if library is None else f'the library {library!r}'}: "
            f"{cause}. Use a reference of the same tissue and species, and check that each gene's name stands beside "
            "its own values. To go on regardless, pass " + option("check", False) + "."
        )


def support_table(fits: list[Fit], shares: np.ndarray) -> pd.DataFrame:
    """Give each type's support, with each library weighted by how much of the type it holds."""
    logs = np.ma.masked_invalid(np.log([fit.support.ratios for fit in fits]))
    weights = [len(fit.outliers) * (fit.support.shares + 1e-9) for fit in fits]
    support = np.exp(np.ma.filled(np.ma.average(logs, 0, weights), np.nan))
    return pd.DataFrame({"share": shares, "support": support}, fits[0].problem.reference.types)


def unknown_table(fits: dict[str, Fit], unexplained: np.ndarray) -> pd.DataFrame:
    """List the learned types, with their mean share of all rows' RNA and their markers."""
    rows = []
    for name, fit in fits.items():
        model, genes = fit.learned.model, fit.problem.reference.var.index
        total = np.nansum(unexplained[fit.problem.mixtures.index][~fit.outliers]) / np.isfinite(unexplained).sum()
        for part, markers in zip(model.cohort[~model.known], fit.learned.unknown_markers, strict=True):
            named = ", ".join(map(str, genes[markers[:_N_NAMED_MARKERS]]))
            rows.append((name, total * part / model.cohort[~model.known].sum(), named))
    table = pd.DataFrame(rows, columns=["library", "share", "markers"])
    return table.astype({"library": str, "share": float, "markers": str}).set_axis(table.index.astype(str))


def lookalike_table(fits: list[Fit]) -> pd.DataFrame:
    """List the pairs that some library cannot separate, the closest first, and warn of them."""
    types = fits[0].problem.reference.types
    errors = np.triu(np.sqrt(np.max([fit.learned.split_variances.sum(axis=0) for fit in fits], axis=0))).clip(max=0.5)
    first, second = np.nonzero(errors > LOOKALIKE_ERROR)
    order = np.argsort(-errors[first, second], kind="stable")
    first, second = first[order], second[order]
    pairs = pd.DataFrame({"first": types[first], "second": types[second], "split_error": errors[first, second]})
    if too_shallow(len(pairs), len(types)):
        warn(
            "A typical row has too few counts in these genes to tell most pairs of types apart, so single rows are "
            "rough. Average over neighbours, use larger bins, or merge types."
        )
    elif len(pairs):
        named = "; ".join(f"{a!r} and {b!r}" for a, b in zip(pairs["first"][:4], pairs["second"][:4], strict=True))
        more = f", and {len(pairs) - 4} more pairs" if len(pairs) > 4 else ""
        warn(
            f"These genes at this depth can hardly tell some look-alike types apart: {named}{more}. Trust the sum of "
            "each pair rather than its split. "
            + either(
                "scadroit.tl.merge_types gives it, and the result's entry in .uns lists them under 'lookalikes'.",
                "The report lists them.",
            )
        )
    return pairs.set_axis(pairs.index.astype(str))
