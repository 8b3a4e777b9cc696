"""Choose the matrix to read, and check that it holds what deconvolution needs."""

from __future__ import annotations

import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scadroit._blocks.block import Block, as_csr
from scadroit._blocks.local_source import LocalSource
from scadroit._blocks.rows import Rows, Source
from scadroit._blocks.survey import ROW_SURVEY, survey_rows
from scadroit._inputs.containers import in_memory
from scadroit._inputs.gene_names import is_gene
from scadroit._inputs.transforms import compressed_range, is_power_of_ten, transformation
from scadroit._messages import MissingError, choices, either, option
from scadroit._model.problem import Problem
from scadroit._reference.reference import Unit

_PREVIEW_ROWS = 200
_SAMPLED_VALUES = 300_000
_EQUAL_TOTALS = 0.6  # spread of the cells' totals, over that of their numbers of genes
_NOT_LINEAR = ", but mixtures add up only on a linear scale"
_DEEP = 1e6  # the depth assumed for a normalised row that does not show its own


@dataclass(frozen=True)
class Expression:
    """The matrix that the user chose, with what is needed to suggest a better one."""

    adata: AnnData
    layer: str | None
    use_raw: bool
    call: str
    """The user's call without its closing bracket, to which a remedy adds an argument."""
    title: str | None = None
    """What messages call the matrix, if the user knows it as no slot of an AnnData."""

    def __post_init__(self) -> None:
        if self.use_raw and self.layer is not None:
            raise ValueError(
                option("layer") + " and " + option("use_raw", True) + " name different matrices. Pass only one of them."
            )
        if self.use_raw and self.adata.raw is None:
            raise MissingError(option("use_raw", True) + ", but there is no .raw. " + self._remedy())
        if self.layer is not None and self.layer not in self._layers:
            raise MissingError(
                option("layer", self.layer) + f" is not in .layers. Choose from {choices(self.layer, self._layers)}."
            )
        if 0 in self.adata.shape and not self.use_raw:
            raise ValueError(f"The object is empty, with shape {self.adata.shape}. Check the filters applied to it.")

    @property
    def var(self) -> pd.DataFrame:
        """The genes of the matrix."""
        return in_memory(self.adata.raw.var if self.use_raw else self.adata.var)

    def rows(self, index: np.ndarray, n_threads: int) -> Rows:
        """Open the matrix. Of a large one, a few rows are checked at once so that a wrong matrix fails quickly."""
        matrix = self.matrix(self.layer, use_raw=self.use_raw)
        if matrix is None:
            raise ValueError(".X is empty. " + self._remedy())
        if matrix.dtype.kind == "O":  # as from a DataFrame whose columns differ in type
            with suppress(TypeError, ValueError):
                matrix = matrix.astype(np.float32)
        if matrix.dtype.kind not in "fiub":
            raise ValueError(
                f"{self._name} holds {matrix.dtype} values, not numbers. Move annotation such as gene names out of it."
            )
        rows = Rows(open_source(matrix, n_threads), index)
        if not (genes := is_gene(self.var)).all():  # antibodies and controls keep their place, with no counts
            rows = rows.move_columns(np.where(genes, np.arange(len(genes)), -1), len(genes))
        if len(index) > 250 * _PREVIEW_ROWS:
            self.check(rows.take(np.arange(_PREVIEW_ROWS)).stack(survey_rows), complete=False)
        return rows

    def check(self, survey: np.ndarray, *, complete: bool = True) -> None:
        """Refuse values that are missing, negative or transformed. Without all rows, only on certain evidence."""
        if fault := self._fault(survey, self.layer, use_raw=self.use_raw, guess=complete):
            raise ValueError(f"{self._name} {fault}. " + self._remedy(survey))
        if complete and not survey["positive"].any():
            raise ValueError(f"{self._name} is zero in every chosen row. " + self._remedy(survey))

    def check_range(self, problem: Problem) -> None:
        """Refuse mixtures that only the reference shows to be transformed."""
        if evidence := compressed_range(problem):
            joined = " If the reference joins studies with different genes, name them with " + option("batch_key") + "."
            raise ValueError(f"{self._name} {evidence}{_NOT_LINEAR}. " + self._remedy(np.zeros(0, ROW_SURVEY)) + joined)

    def _fault(self, survey: np.ndarray, layer: str | None, *, use_raw: bool, guess: bool = True) -> str | None:
        if n_rows := (~np.isfinite(survey["total"])).sum():
            return f"has NaN or infinite values in {n_rows:,} of {len(survey):,} rows"
        matrix = self.matrix(layer, use_raw=use_raw)
        n_sampled = int(np.clip(_SAMPLED_VALUES / (survey["positive"].mean() + 1), 8, 10 * _PREVIEW_ROWS))
        evidence = transformation(
            survey,
            matrix.shape[1],
            lambda: sparse.vstack(_first_rows(matrix, n_sampled).sum(_as_matrices), format="csr"),
            guess=guess,
            ran_log1p="log1p" in self.adata.uns,
            ran_scale=layer is None and not use_raw and {"mean", "std"} <= set(self.adata.var.columns),
        )
        return evidence and evidence + _NOT_LINEAR

    def _alternatives(self) -> tuple[str, list[str]]:
        """Find this object's other matrices that hold counts or, failing that, linear values."""
        layers = sorted(self._layers, key=lambda name: "count" not in name.lower())
        candidates: list[tuple[str | None, bool]] = [(name, False) for name in layers]
        candidates += [(None, True)] * (self.adata.raw is not None) + [(None, False)]
        found: dict[str, list[str]] = {"counts": [], "linear values": []}
        for layer, use_raw in candidates:
            matrix = self.matrix(layer, use_raw=use_raw)
            if (layer, use_raw) == (self.layer, self.use_raw) or matrix is None or matrix.dtype.kind not in "fiu":
                continue
            survey = _first_rows(matrix, _PREVIEW_ROWS).stack(survey_rows)
            if survey["positive"].any() and not self._fault(survey, layer, use_raw=use_raw):
                kind = "linear values" if _is_normalized(survey).any() else "counts"
                found[kind].append(option("use_raw", True) if use_raw else _layer_option(layer))
        return next(((kind, arguments) for kind, arguments in found.items() if arguments), ("", []))

    @property
    def _layers(self) -> list[str]:
        return [name for name in self.adata.layers if name is not None]

    @property
    def _name(self) -> str:
        slot = ".raw.X" if self.use_raw else ".X" if self.layer is None else f".layers[{self.layer!r}]"
        return self.title or slot

    def matrix(self, layer: str | None, *, use_raw: bool) -> Any:
        """Give one of the object's matrices, as it is stored."""
        return self.adata.raw.X if use_raw else self.adata.X if layer is None else self.adata.layers[layer]

    def call_with(self, argument: str) -> str:
        """Ask for the user's call again, with one more argument."""
        return either(f"call {self.call}, {argument})", "use " + argument)

    def _remedy(self, survey: np.ndarray | None = None) -> str:
        kind, arguments = self._alternatives()
        if arguments:
            also = " Or use " + arguments[1] + "." if arguments[1:] else ""
            return f"This object also has {kind}: " + self.call_with(arguments[0]) + "." + also
        if survey is None or (len(survey) and not survey["positive"].any()):
            return "Load the counts again."
        if not np.isfinite(survey["total"]).all():
            return (
                "Drop those genes, or set the values to 0: a gene that a batch of cells lacks then counts as missing."
            )
        start = "" if self.title else "No layer and no .raw holds counts. "
        if survey["negative"].any():
            return start + "Load the counts as they were before. Batches need no correction beforehand."
        return start + "Load counts, CPM or TPM, or undo the transform (for a log, exp(x) - 1 or 2**x - 1)."


def _first_rows(matrix: Any, n: int) -> Rows:
    return Rows(open_source(matrix, 1), np.arange(min(n, matrix.shape[0])))


def _as_matrices(block: Block) -> list[sparse.csr_array]:
    return [as_csr(block)]


def _layer_option(layer: str | None) -> str:
    return either("layer=None", "neither --layer nor --use-raw") if layer is None else option("layer", layer)


def _is_normalized(survey: np.ndarray) -> np.ndarray:
    # Counts with a few fractions, from reads shared among genes, are still counts.
    return survey["fractional"] > survey["positive"] / 2


def count_scales(survey: np.ndarray, n_genes: int) -> np.ndarray:
    """Give the factor that brings each row to the scale of counts, whatever a normalised table was scaled to."""
    scales = np.ones(len(survey))
    # The smallest value stands for one count where all are multiples of it, or where some genes went undetected.
    shows_depth = (survey["uneven"] == 0) | (survey["positive"] < 0.95 * n_genes)
    # The CPM of a spot with a few counts may all be whole numbers.
    normalized = shows_depth & (survey["smallest"] > 1) & (survey["total"] >= 100)
    normalized[normalized] = is_power_of_ten(survey["total"][normalized])
    normalized |= _is_normalized(survey)
    rows = survey[normalized]
    depths = np.where(shows_depth[normalized], np.minimum(rows["total"] / rows["smallest"], 10 * _DEEP), _DEEP)
    scales[normalized] = depths / rows["total"]
    return scales


def reference_unit(survey: np.ndarray, rows_per_type: np.ndarray) -> Unit:
    """Tell counts of single cells, which show RNA per cell, from normalised values and purified bulk profiles."""
    if rows_per_type.max() == 1:
        return "bulk"
    survey = survey[survey["positive"] > 0]
    totals, smallest = survey["total"], survey["smallest"]
    # Counts in another unit, such as hundredths, still have the same smallest value in most cells.
    unit = np.median(smallest)
    multiples = (np.isclose(smallest, unit, rtol=1e-5) & (survey["uneven"] == 0)).mean() > 0.9
    if (_is_normalized(survey).mean() > 0.5 and not multiples) or np.allclose(totals, 1e6, rtol=0.02):
        return "normalized"
    depth = np.median(totals) / (unit if multiples else 1)
    few_deep_rows = np.median(rows_per_type) < 10 and depth > 2e4
    if few_deep_rows or depth > 5e6:
        return "bulk"
    # A cell that detects more genes has more counts, unless the totals were made equal and then rounded.
    spreads = [np.diff(np.log(np.quantile(values, [0.1, 0.9]))) for values in (totals, survey["positive"])]
    return "normalized" if spreads[0] < _EQUAL_TOTALS * spreads[1] else "counts"


def open_source(matrix: Any, n_threads: int) -> Source:
    """Wrap a dense, sparse, backed or Dask matrix."""
    if "dask.array" in sys.modules and isinstance(matrix, sys.modules["dask.array"].Array):
        from scadroit._blocks.dask_source import DaskSource

        return DaskSource.from_array(matrix, n_threads)
    if isinstance(matrix, ad.abc.CSCDataset):
        matrix = matrix.to_memory()  # every row of it is spread over the whole file
    if isinstance(matrix, ad.abc.CSRDataset):
        return LocalSource.from_csr_group(matrix.group, matrix.shape[1], n_threads)
    return LocalSource.from_matrix(matrix, n_threads)
