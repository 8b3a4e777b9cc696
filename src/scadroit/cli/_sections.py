"""What the sections of a report are made from, and made of."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scadroit._messages import message_of, warn
from scadroit._spatial.libraries import own_library_key
from scadroit._storage.results import INTERVAL_TABLES, Result
from scadroit._storage.verdict import Verdict, judge
from scadroit.cli._errors import in_flags
from scadroit.cli._figures import as_png

MAX_ROWS = 200


@dataclass(frozen=True)
class Run:
    """A finished fit, the settings that its record lacks, and the warnings so far."""

    result: Result
    settings: dict[str, Any]
    warnings: list[str]
    n_jobs: int | None

    @property
    def reading(self) -> dict[str, Any]:
        """The options of a function that reads the counts again."""
        return {"key": self.result.key, "mod": self.result.target.mod, "n_jobs": self.n_jobs}

    @cached_property
    def proportions(self) -> pd.DataFrame:
        """The estimates, under the user's own labels."""
        return self.result.proportions.rename(columns=self.result.labels)

    @cached_property
    def bounds(self) -> list[pd.DataFrame]:
        """The lower and the upper ends of the intervals, or nothing."""
        result = self.result
        names = INTERVAL_TABLES if "intervals" in result.record else ()
        return [result.target.adata.obsm[f"{result.key}_{name}"].rename(columns=result.labels) for name in names]

    @cached_property
    def fit(self) -> pd.DataFrame:
        """Each row's goodness of fit and unexplained share."""
        obs = self.result.target.adata.obs
        return pd.DataFrame({name: obs[f"{self.result.key}_{name}"] for name in ("fit", "unexplained")})

    @cached_property
    def verdict(self) -> Verdict:
        """The judgement of the fit, in the command line's words."""
        verdict = judge(self.result)
        findings = {heading: in_flags(text) for heading, text in verdict.findings.items()}
        return replace(verdict, findings=findings, steps=[in_flags(step) for step in verdict.steps])

    @property
    def trust(self) -> pd.Series:
        """The verdict on each type, by its label."""
        return self.verdict.trust.rename(self.result.labels).rename_axis("cell type")

    @cached_property
    def slides(self) -> dict[str, Any] | None:
        """The options that give each slide a panel, or `None` for samples without coordinates."""
        result = self.result
        if "spatial" not in result.target.adata.obsm:
            return None
        column = result.record["params"].get("library_key") or own_library_key(result.target)
        several = column is not None and result.target.obs_column(column, "library_key").nunique() > 1
        return {"library_key": column} if several else {}


@dataclass(frozen=True)
class Section:
    """Text is escaped on rendering. Tables are shown with their index, and their cells as they are."""

    title: str
    paragraphs: list[str] = field(default_factory=list)
    figures: dict[str, str] = field(default_factory=dict)
    """A PNG in base 64 for each caption, as `figure` gives."""
    tables: list[pd.DataFrame] = field(default_factory=list)


def figure(source: Run | pd.DataFrame, caption: str, plot: Callable[..., Any], **options: Any) -> dict[str, str]:
    """Draw the result, or a table. A figure that cannot be drawn costs a warning, and not the proportions."""
    data: Any = source
    if isinstance(source, Run):
        result = source.result
        data, options = result.target.container, options | {"key": result.key, "mod": result.target.mod}
    try:
        png = as_png(plot, data, **options)
    except ValueError as error:
        warn(f"The report has no figure '{caption}'. " + message_of(error))
        return {}
    return {caption: b64encode(png).decode()}


def percentages(table: pd.DataFrame) -> pd.DataFrame:
    """Write shares for reading."""
    return table.map(lambda share: "" if np.isnan(share) else f"{share:.1%}")
