"""Choose the matrix to read, and check that it holds what deconvolution needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._core.reference import Unit
from scadroit._core.rows import Rows
from scadroit._data.containers import in_memory
from scadroit._data.messages import MissingError, choices
from scadroit._data.sources import open_source
from scadroit._kernels.survey import survey_rows

_MAX_LOG_VALUE = 30  # log2 of a billion
_PREVIEW_ROWS = 200
_DEEP = 1e6  # the depth assumed for a normalised row that does not show its own


@dataclass(frozen=True)
class Expression:
    """The matrix that the user chose, with what is needed to suggest a better one."""

    adata: AnnData
    layer: str | None
    use_raw: bool
    call: str
    """The user's call without its closing bracket, to which a remedy adds an argument."""

    def __post_init__(self) -> None:
        if self.use_raw and self.layer is not None:
            raise ValueError("layer= and use_raw=True name different matrices. Pass only one of them.")
        if self.use_raw and self.adata.raw is None:
            raise MissingError(f"use_raw=True, but there is no .raw. {self._remedy()}")
        if self.layer is not None and self.layer not in self._layers:
            raise MissingError(
                f"layer={self.layer!r} is not in .layers. Choose from {choices(self.layer, self._layers)}."
            )
        if 0 in self.adata.shape and not self.use_raw:
            raise ValueError(f"The object is empty, with shape {self.adata.shape}. Check the filters applied to it.")

    @property
    def var(self) -> pd.DataFrame:
        """The genes of the matrix."""
        return in_memory(self.adata.raw.var if self.use_raw else self.adata.var)

    def rows(self, index: np.ndarray, n_threads: int) -> Rows:
        """Open the matrix. Of a large one, a few rows are checked at once so that a wrong matrix fails quickly."""
        matrix = self._matrix(self.layer, use_raw=self.use_raw)
        if matrix is None:
            raise ValueError(f".X is empty. {self._remedy()}")
        if matrix.dtype.kind not in "fiub":
            raise ValueError(
                f"{self._name} holds {matrix.dtype} values, not numbers. Move annotation such as gene names out of it."
            )
        rows = Rows(open_source(matrix, n_threads), index)
        if len(index) > 250 * _PREVIEW_ROWS:
            self.check(rows.take(np.arange(_PREVIEW_ROWS)).stack(survey_rows), complete=False)
        return rows

    def check(self, survey: np.ndarray, *, complete: bool = True) -> None:
        """Refuse values that are missing, negative or on a log scale."""
        if fault := _fault(survey):
            raise ValueError(f"{self._name} {fault}. {self._remedy()}")
        if complete and not survey["positive"].any():
            raise ValueError(f"{self._name} is zero in every chosen row. {self._remedy()}")

    @property
    def counts_argument(self) -> str | None:
        """The argument that would select another matrix of this object that holds counts."""
        candidates: dict[str, tuple[str | None, bool]] = {
            f"layer={name!r}": (name, False) for name in sorted(self._layers, key=lambda n: "count" not in n)
        }
        if self.adata.raw is not None:
            candidates["use_raw=True"] = (None, True)
        candidates["layer=None"] = (None, False)
        for argument, (layer, use_raw) in candidates.items():
            matrix = self._matrix(layer, use_raw=use_raw)
            if (layer, use_raw) == (self.layer, self.use_raw) or matrix is None or matrix.dtype.kind not in "fiu":
                continue
            survey = Rows(open_source(matrix, 1), np.arange(min(_PREVIEW_ROWS, matrix.shape[0]))).stack(survey_rows)
            if not _fault(survey) and survey["positive"].any() and not survey["fractional"].any():
                return argument
        return None

    @property
    def _layers(self) -> list[str]:
        return [name for name in self.adata.layers if name is not None]

    @property
    def _name(self) -> str:
        return ".raw.X" if self.use_raw else ".X" if self.layer is None else f".layers[{self.layer!r}]"

    def _matrix(self, layer: str | None, *, use_raw: bool) -> Any:
        return self.adata.raw.X if use_raw else self.adata.X if layer is None else self.adata.layers[layer]

    def _remedy(self) -> str:
        if argument := self.counts_argument:
            return f"This object also has counts: call {self.call}, {argument})."
        return (
            "Use counts, CPM or TPM. No layer and no .raw holds counts: load them again and name them with layer=, "
            "or undo a log (np.expm1(x), or 2**x - 1)."
        )


def _fault(survey: np.ndarray) -> str | None:
    if n_rows := (~np.isfinite(survey["total"])).sum():
        return f"has NaN or infinite values in {n_rows:,} of {len(survey):,} rows; drop those genes, or set them to 0"
    if survey["negative"].any():
        return "has negative values, as after scaling or a log, but mixtures add up only on a linear scale"
    if _looks_logged(survey):
        return (
            f"looks log-transformed (no whole numbers, and none above {survey['largest'].max():.1f}), "
            "but mixtures add up only on a linear scale"
        )
    return None


def _looks_logged(survey: np.ndarray) -> bool:
    """Tell logs by their narrow range, from linear values that were merely divided by a large number."""
    filled = survey[survey["positive"] > 0]
    rows = filled[filled["fractional"] > filled["positive"] / 2]
    if len(rows) <= len(filled) / 2 or rows["largest"].max() > _MAX_LOG_VALUE:
        return False
    if not rows["uneven"].any():  # counts times a factor for each row
        return False
    spread = np.median(rows["largest"] * rows["positive"] / rows["total"])
    if np.ptp(rows["total"]) < 1e-3 * rows["total"].max():
        # Equal totals mean linear shares, unless logs were quantile-normalised or there is only one row.
        return rows["largest"].max() > 1 and spread < (4 if len(rows) > 1 else 12)
    return rows["largest"].max() > 1 and spread < 25


def _is_normalized(survey: np.ndarray) -> np.ndarray:
    # Counts with a few fractions, from reads shared among genes, are still counts.
    return survey["fractional"] > survey["positive"] / 2


def count_scales(survey: np.ndarray, n_genes: int) -> np.ndarray:
    """Give the factor that brings each row to the scale of counts, whatever a normalised table was scaled to."""
    scales = np.ones(len(survey))
    normalized = _is_normalized(survey)
    rows = survey[normalized]
    # Where some genes went undetected, the smallest value stands for about one count.
    shows_depth = rows["positive"] < 0.95 * n_genes
    depths = np.where(shows_depth, np.minimum(rows["total"] / rows["smallest"], 10 * _DEEP), _DEEP)
    scales[normalized] = depths / rows["total"]
    return scales


def reference_unit(survey: np.ndarray, rows_per_type: np.ndarray) -> Unit:
    """Tell counts of single cells, which show RNA per cell, from normalised values and purified bulk profiles."""
    survey = survey[survey["positive"] > 0]
    totals, depth = survey["total"], np.median(survey["total"])
    if _is_normalized(survey).mean() > 0.5 or np.allclose(totals, 1e6, rtol=0.02):
        return "normalized"
    few_deep_rows = np.median(rows_per_type) < 10 and depth > 2e4
    return "bulk" if rows_per_type.max() == 1 or few_deep_rows or depth > 5e6 else "counts"
