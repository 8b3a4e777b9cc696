"""Map a fitted model to and from the slots of the mixtures, so that later steps need no reference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scadroit._blocks.rows import Rows
from scadroit._blocks.survey import survey_rows
from scadroit._inputs.containers import in_memory
from scadroit._inputs.labels import encode
from scadroit._inputs.values import Expression, count_scales
from scadroit._messages import MissingError
from scadroit._methods import DEFAULT_METHOD
from scadroit._methods._method import Model
from scadroit._model.count_model import CountModel
from scadroit._model.row_fit import RowModel
from scadroit._reference.profiles import sample_sizes
from scadroit._reference.reference import Reference
from scadroit._storage.formats import loaded
from scadroit._storage.results import COUNT_MODEL_SLOTS, MODEL_SLOTS, Result

_PER_LIBRARY = ("pseudocount", "dense")


def model_entries(
    reference: Reference, genes: np.ndarray, var_names: pd.Index, models: dict[str, Model]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give what goes in `varm` and what goes in `uns`. `genes` has each column's gene in the reference, or -1."""

    def along_var(values: Sequence[np.ndarray], fill: float) -> np.ndarray:
        table = np.full((len(reference.var) + 1, len(models)), fill, np.float32)
        for column, (model, of_model) in enumerate(zip(models.values(), values, strict=True)):
            table[model.genes, column] = of_model
        return table[genes]

    profiles = np.take(reference.cpm, genes, axis=1)
    profiles[:, genes < 0] = 0
    per_gene = {
        "genes": genes.astype(np.int32)[:, None],
        "profiles": pd.DataFrame(profiles.T, var_names, reference.types, copy=False),
        "weights": along_var([model.weights for model in models.values()], 0),
        "factors": along_var([model.factors for model in models.values()], np.nan),
    }
    record: dict[str, Any] = {
        "libraries": np.array(list(models), dtype=object),
        "n_cells": reference.n_cells,
        "n_molecules": sample_sizes(reference)[1][:, 0],
        "cell_size_cv": np.sqrt(reference.size_variance) / reference.cell_sizes,
        "donor_size_cv": reference.donor_size_cv,
    }
    counts = [model.counts for model in models.values() if model.counts is not None]
    if counts:
        per_gene["dispersions"] = along_var([of_model.rows.quadratic for of_model in counts], 0)
        adapted = []
        for model, of_model in zip(models.values(), counts, strict=True):
            position = np.full(len(reference.var) + 1, len(model.genes))
            position[model.genes] = np.arange(len(model.genes))
            table = sparse.csr_array(of_model.type_profiles.T)
            table.resize((len(model.genes) + 1, table.shape[1]))
            adapted.append(table[position[genes]])
        per_gene["adapted"] = sparse.hstack(adapted, format="csr")
        record |= {name: np.array([getattr(of_model.rows, name) for of_model in counts]) for name in _PER_LIBRARY}
        record["platform_variance"] = np.array([of_model.platform_variance for of_model in counts])
        record["scale_variances"] = np.array([of_model.scale_variances for of_model in counts])
    return per_gene, record


@dataclass(frozen=True)
class FittedMixtures:
    """The rows that have an estimate, with all the object's columns, and the model that they were fitted with."""

    result: Result
    expression: Expression
    rows: Rows
    """As they are stored."""
    scales: np.ndarray
    """The factor that brings each row to counts."""
    depths: np.ndarray
    rna: np.ndarray
    """Each row's fractions of RNA as they were fitted, before any calibration."""
    per_gene: dict[str, Any]

    @property
    def record(self) -> dict[str, Any]:
        """The model's entries in `uns`."""
        return self.result.record["model"]

    @property
    def profiles(self) -> np.ndarray:
        """Each column's share of a type's RNA in the reference, types by columns; zero where a gene was not usable."""
        genes = self.genes
        repeats = np.bincount(genes + 1)[genes + 1]
        return in_memory(self.per_gene["profiles"]).to_numpy(np.float64).T / (1e6 * repeats)

    @property
    def genes(self) -> np.ndarray:
        """A number for each column, shared by repeats of a gene, and -1 where it was not usable."""
        return np.asarray(loaded(self.per_gene["genes"]))[:, 0]

    @property
    def weights(self) -> np.ndarray:
        """Columns by libraries; zero where a gene was not fitted."""
        return np.asarray(loaded(self.per_gene["weights"]))

    def take(self, mask: np.ndarray) -> FittedMixtures:
        """Keep some of the rows."""
        return replace(
            self, rows=self.rows.take(mask), scales=self.scales[mask], depths=self.depths[mask], rna=self.rna[mask]
        )

    def libraries(self) -> Iterator[tuple[np.ndarray, Rows, CountModel]]:
        """Give each library's positions among `rows`, its counts of the genes in use, and its model."""
        record, n_types = self.record, self.rna.shape[1]
        weights, dispersions = self.weights, np.asarray(loaded(self.per_gene["dispersions"]))
        adapted, codes = sparse.csr_array(loaded(self.per_gene["adapted"])), self._library_codes()
        for code in np.unique(codes):
            columns = np.flatnonzero(weights[:, code] > 0)
            _, first, position = np.unique(self.genes[columns], return_index=True, return_inverse=True)
            if len(first) < n_types:
                raise ValueError(
                    "Most of the genes that were fitted have been removed. Run scadroit.tl.deconvolve again."
                )
            targets = np.full(len(weights), -1)
            targets[columns], columns = position, columns[first]
            model = RowModel(
                np.ascontiguousarray(adapted[columns][:, code * n_types : (code + 1) * n_types].toarray().T),
                1 / weights[columns, code],
                dispersions[columns, code],
                float(record["pseudocount"][code]),
                bool(record["dense"][code]),
            )
            positions = np.flatnonzero(codes == code)
            rows = replace(self.rows, scales=self.scales).take(positions).move_columns(targets, len(columns))
            variances = record["platform_variance"][code], record["scale_variances"][code]
            yield positions, rows, CountModel(model, np.eye(n_types), self.rna[positions].mean(axis=0), *variances)

    def _library_codes(self) -> np.ndarray:
        library_key = self.result.record["params"].get("library_key")
        if library_key is None:
            return np.zeros(len(self.rows), np.intp)
        codes, names = encode(self.result.target.obs_column(library_key, "library_key"))
        codes = np.append(pd.Index(self.record["libraries"]).get_indexer(names), -1)[codes[self.rows.index]]
        if (codes < 0).any():
            raise ValueError(f".obs[{library_key!r}] has changed since the fit. Run scadroit.tl.deconvolve again.")
        return codes


def model_lost(key: str) -> MissingError:
    """Give the error for proportions whose model is gone."""
    return MissingError(
        f"The model behind .obsm[{key!r}] is no longer on this object, as happens in anndata.concat. Run "
        "scadroit.tl.deconvolve again, with library_key= for several slides, or do this step before joining them."
    )


def read_fit(
    result: Result, layer: str | None, call: str, n_threads: int, *, needs_counts: bool = False
) -> FittedMixtures:
    """Reopen the matrix that was fitted, or the given `layer`, together with the stored model."""
    adata, key, record = result.target.adata, result.key, result.record
    params = record.get("params", {})
    if "varm" in record.get("model", {}):
        per_gene = record["model"]["varm"]
    else:
        per_gene = {
            name: adata.varm[f"{key}_{name}"]
            for name in (*MODEL_SLOTS, *COUNT_MODEL_SLOTS)
            if f"{key}_{name}" in adata.varm
        }
    complete = set(MODEL_SLOTS) <= set(per_gene) and {"to_rna", "libraries"} <= set(record.get("model", {}))
    if complete and needs_counts:
        if record.get("method") != DEFAULT_METHOD:
            raise ValueError(
                f"This needs a fit by the default method, not by {record.get('method')!r}. Fit again without method=."
            )
        complete = set(COUNT_MODEL_SLOTS) <= set(per_gene) and {*_PER_LIBRARY, "scale_variances"} <= set(
            record["model"]
        )
    if not complete or list(record["cell_types"]) != list(result.proportions.columns):
        raise model_lost(key)
    use_raw = bool(params.get("use_raw"))
    expression = Expression(adata, layer or params.get("layer"), use_raw and layer is None, call)
    if len(expression.var) != per_gene["genes"].shape[0]:
        raise ValueError(
            "The model was fitted on the genes of .raw, which this matrix does not have. Leave out layer=."
        )
    rna = result.uncalibrated.to_numpy() * record["model"]["to_rna"]
    index = np.flatnonzero(np.isfinite(rna[:, 0]))
    if not len(index):
        raise ValueError("No row of this object has an estimate. Choose rows that were fitted.")
    rows = expression.rows(index, n_threads)
    survey = rows.stack(survey_rows, description="Checking values")
    expression.check(survey)
    scales, rna = count_scales(survey, rows.n_columns), rna[index]
    rna /= rna.sum(axis=1, keepdims=True)
    return FittedMixtures(result, expression, rows, scales, survey["total"] * scales, rna, per_gene)
