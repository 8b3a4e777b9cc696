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
from scadroit._methods._solve import Fit
from scadroit._model.count_model import CountModel
from scadroit._model.row_fit import RowModel
from scadroit._reference.profiles import sample_sizes
from scadroit._reference.reference import Reference
from scadroit._storage.formats import loaded
from scadroit._storage.migrations import current_model
from scadroit._storage.results import COUNT_MODEL_SLOTS, MODEL_SLOTS, PLATFORM_SLOT, Result

_PER_LIBRARY = ("pseudocount", "dense")
_PER_COMPONENT = ("to_types", "cohort", "surcharges")
_OF_COUNT_MODEL = ("to_types", "surcharges", "component_libraries", "scale_variances", "split_variances")


def model_entries(
    reference: Reference, genes: np.ndarray, var_names: pd.Index, fits: dict[str, Fit]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give what goes in `varm` and what goes in `uns`. `genes` has each column's gene in the reference, or -1."""
    models, learned = [fit.model for fit in fits.values()], [fit.learned for fit in fits.values()]

    def along_var(values: Sequence[np.ndarray], fill: float) -> np.ndarray:
        table = np.full((len(reference.var) + 1, len(models)), fill, np.float32)
        for column, (model, of_model) in enumerate(zip(models, values, strict=True)):
            table[model.genes, column] = of_model
        return table[genes]

    profiles = np.take(reference.cpm, genes, axis=1)
    profiles[:, genes < 0] = 0
    per_gene = {
        "genes": genes.astype(np.int32)[:, None],
        "profiles": pd.DataFrame(profiles.T, var_names, reference.types, copy=False),
        "weights": along_var([model.weights for model in models], 0),
        "factors": along_var([model.factors for model in models], np.nan),
        "platform": np.column_stack([np.append(library.factors, np.float32("nan"))[genes] for library in learned]),
    }
    record: dict[str, Any] = {
        "libraries": np.array(list(fits), dtype=object),
        "groups": np.arange(len(reference.types)),
        "part_factors": np.ones(len(reference.types)),
        "platform_variance": np.array([library.model.platform_variance for library in learned]),
        "n_cells": reference.n_cells,
        "n_molecules": sample_sizes(reference)[1][:, 0],
        "cell_size_cv": np.sqrt(reference.size_variance) / reference.cell_sizes,
        "donor_size_cv": reference.donor_size_cv,
    }
    if models[0].learned is None:
        return per_gene, record
    counts, adapted = [library.model for library in learned], []
    for library in learned:
        position = np.full(len(reference.var) + 1, len(library.genes))
        position[library.genes] = np.arange(len(library.genes))
        table = sparse.csr_array(library.model.rows.profiles.T)
        table.resize((len(library.genes) + 1, table.shape[1]))
        adapted.append(table[position[genes]])
    per_gene["adapted"] = sparse.hstack(adapted, format="csr")
    per_gene["dispersions"] = along_var([model.rows.quadratic for model in counts], 0)
    record |= {name: np.array([getattr(model.rows, name) for model in counts]) for name in _PER_LIBRARY}
    record |= {name: np.concatenate([getattr(model, name) for model in counts]) for name in _PER_COMPONENT}
    record["component_libraries"] = np.repeat(np.arange(len(counts)), [len(model.cohort) for model in counts])
    record["scale_variances"] = np.array([library.scale_variances for library in learned])
    record["split_variances"] = np.array([library.split_variances[1] for library in learned], np.float32)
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
    """Each row's fractions of its known RNA as they were fitted, before any calibration."""
    part_rna: np.ndarray
    """The same before any merging of types."""
    library_codes: np.ndarray
    per_gene: dict[str, Any]
    record: dict[str, Any]
    """The model's entries in `uns`."""

    @property
    def unexplained(self) -> np.ndarray:
        """Each row's share of RNA from unknown types."""
        return np.nan_to_num(self.result.unexplained[self.rows.index])

    @property
    def factors(self) -> np.ndarray:
        """Columns by libraries: the platform factors. A result of format 1 has them for its fitted genes alone."""
        return np.asarray(loaded(self.per_gene.get(PLATFORM_SLOT, self.per_gene["factors"])))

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
        per_row = ("scales", "depths", "rna", "part_rna", "library_codes")
        return replace(self, rows=self.rows.take(mask), **{name: getattr(self, name)[mask] for name in per_row})

    def libraries(self, *, of_parts: bool = False) -> Iterator[tuple[np.ndarray, Rows, CountModel]]:
        """Give each library's positions among `rows`, its counts of the genes in use, and its model."""
        record, weights, dispersions = self.record, self.weights, np.asarray(loaded(self.per_gene["dispersions"]))
        adapted, into = sparse.csr_array(loaded(self.per_gene["adapted"])), np.eye(self.rna.shape[1])[record["groups"]]
        for code in np.unique(self.library_codes):
            columns, components = np.flatnonzero(weights[:, code] > 0), record["component_libraries"] == code
            _, first, position = np.unique(self.genes[columns], return_index=True, return_inverse=True)
            if len(first) < len(into):
                raise ValueError(
                    "Most of the genes that were fitted have been removed. Run scadroit.tl.deconvolve again."
                )
            targets = np.full(len(weights), -1)
            targets[columns], columns = position, columns[first]
            row_model = RowModel(
                np.ascontiguousarray(adapted[columns][:, components].toarray().T),
                1 / weights[columns, code],
                dispersions[columns, code],
                float(record["pseudocount"][code]),
                bool(record["dense"][code]),
            )
            positions, to_parts = np.flatnonzero(self.library_codes == code), record["to_types"][components]
            model = CountModel(
                row_model,
                to_parts if of_parts else to_parts @ into,
                record["cohort"][components] if "cohort" in record else self.part_rna[positions].mean(axis=0),
                record["surcharges"][components],
                record["platform_variance"][code],
            )
            rows = replace(self.rows, scales=self.scales).take(positions).move_columns(targets, len(columns))
            yield positions, rows, model


def _library_codes(result: Result, libraries: np.ndarray, index: np.ndarray) -> np.ndarray:
    library_key = result.record["params"].get("library_key")
    if library_key is None:
        return np.zeros(len(index), np.intp)
    codes, names = encode(result.target.obs_column(library_key, "library_key"))
    codes = np.append(pd.Index(libraries).get_indexer(names), -1)[codes[index]]
    if (codes < 0).any():
        raise ValueError(f".obs[{library_key!r}] has changed since the fit. Run scadroit.tl.deconvolve again.")
    return codes


def stored_genes(result: Result) -> dict[str, Any]:
    """Give the model's entries that have a row for each gene, or nothing if the model is not whole."""
    model, varm = result.record.get("model", {}), result.target.adata.varm
    names = {f"{result.key}_{name}": name for name in (*MODEL_SLOTS, PLATFORM_SLOT, *COUNT_MODEL_SLOTS)}
    per_gene = model.get("varm") or {name: varm[slot] for slot, name in names.items() if slot in varm}
    is_whole = set(MODEL_SLOTS) <= set(per_gene) and {"to_rna", "libraries"} <= set(model)
    return per_gene if is_whole and list(result.record["cell_types"]) == list(result.proportions.columns) else {}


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
    adata, record = result.target.adata, result.record
    params, model, per_gene = record.get("params", {}), current_model(record), stored_genes(result)
    if per_gene and needs_counts and record.get("method") != DEFAULT_METHOD:
        raise ValueError(
            f"This needs a fit by the default method, not by {record.get('method')!r}. Fit again without method=."
        )
    needed = {"groups", "part_factors", *([*_PER_LIBRARY, *_OF_COUNT_MODEL, *COUNT_MODEL_SLOTS] * needs_counts)}
    if not per_gene or not needed <= {*model, *per_gene} or len(model["groups"]) != result.parts.shape[1]:
        raise model_lost(result.key)
    use_raw = bool(params.get("use_raw"))
    expression = Expression(adata, layer or params.get("layer"), use_raw and layer is None, call)
    if len(expression.var) != per_gene["genes"].shape[0]:
        raise ValueError(
            "The model was fitted on the genes of .raw, which this matrix does not have. Leave out layer=."
        )
    parts = result.parts.to_numpy()
    index = np.flatnonzero(np.isfinite(parts[:, 0]))
    if not len(index):
        raise ValueError("No row of this object has an estimate. Choose rows that were fitted.")
    rows = expression.rows(index, n_threads)
    survey = rows.stack(survey_rows, description="Checking values")
    expression.check(survey)
    scales, codes = count_scales(survey, rows.n_columns), _library_codes(result, model["libraries"], index)
    parts = parts[index]
    parts *= model["to_rna"][codes] if codes.any() else model["to_rna"][0]
    parts /= parts.sum(axis=1, keepdims=True)
    is_merged = not np.array_equal(model["groups"], np.arange(parts.shape[1]))
    rna = parts @ np.eye(result.proportions.shape[1])[model["groups"]] if is_merged else parts
    return FittedMixtures(
        result, expression, rows, scales, survey["total"] * scales, rna, parts, codes, per_gene, model
    )
