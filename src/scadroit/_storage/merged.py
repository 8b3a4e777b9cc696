"""Store a result at a coarser level. Its model keeps the fitted types as parts, so that their errors can cancel."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._inputs.containers import in_memory
from scadroit._storage.migrations import current_model
from scadroit._storage.models import stored_genes
from scadroit._storage.results import ROW_COLUMNS, Result, write_result, write_table

_KEPT = ("method", "params", "matching", "n_without_estimate", "unknown", "contradiction")


def write_merged(result: Result, adata: AnnData, key: str, groups: np.ndarray, names: dict[str, Any]) -> None:
    """Store the sums of the types that have the same number in `groups`.

    `names` has the record's entries for the new types: `cell_types`, `labels`, `colors` and any others.
    """
    source, types = result.target.adata, pd.Index(list(names["cell_types"]))
    into = np.eye(len(types))[groups]
    weights = into * (np.nan_to_num(result.proportions.mean().to_numpy()) + 1e-9)[:, None]
    weights /= weights.sum(axis=0)
    record = deepcopy({name: result.record[name] for name in _KEPT if name in result.record}) | names
    record |= _judgements(result, groups, types, weights)
    columns = [name for name in ROW_COLUMNS if f"{result.key}_{name}" in source.obs.columns]
    per_row = {name: np.array(source.obs[f"{result.key}_{name}"]) for name in columns}
    # Joined results may each lack some types.
    per_row["proportions"] = result.proportions.fillna(0).to_numpy() @ into
    per_row["proportions"][result.proportions.isna().all(axis=1).to_numpy()] = np.nan

    model, per_gene = current_model(result.record), deepcopy(stored_genes(result))
    if per_gene:
        record["model"] = _merged_model(model, result.record.get("calibration"), into, weights)
        rna = weights * (model["to_rna"].mean(axis=0) @ np.eye(len(groups))[model["groups"]])[:, None]
        per_gene["profiles"] = in_memory(per_gene["profiles"]) @ pd.DataFrame(
            rna / rna.sum(axis=0), result.proportions.columns, types, np.float32
        )
        if "varm" in model:
            record["model"]["varm"] = per_gene
    parts = result.parts.copy()
    write_result(adata, key, record, per_row, {} if "varm" in model else per_gene)
    write_table(adata, f"{key}_parts", parts.to_numpy(), parts.columns)


def _merged_model(
    model: dict[str, Any], calibration: dict[str, Any] | None, into: np.ndarray, weights: np.ndarray
) -> dict[str, Any]:
    merged = deepcopy({name: value for name, value in model.items() if name != "varm"})
    merged["groups"] = into.argmax(axis=1)[model["groups"]]
    if calibration:
        merged["part_factors"] = model["part_factors"] * calibration["factors"][model["groups"]]
    merged |= {name: model[name] @ into for name in ("n_cells", "n_molecules")}
    merged |= {name: model[name] @ weights for name in ("cell_size_cv", "donor_size_cv")}
    if "scale_variances" in model:  # a part's variance is mostly that of its split from the others
        merged["scale_variances"] = 1 / (1 / model["scale_variances"] @ weights)
    return merged


def _judgements(result: Result, groups: np.ndarray, types: pd.Index, weights: np.ndarray) -> dict[str, pd.DataFrame]:
    """Carry the look-alike pairs and the types' support over to the groups."""
    tables, group_of = {}, pd.Series(types[groups], result.proportions.columns)
    if (pairs := result.record.get("lookalikes")) is not None:
        pairs = pairs.assign(
            **{end: pairs[end].astype(object).map(group_of).astype(str) for end in ("first", "second")}
        )
        repeated = pd.DataFrame(np.sort(pairs[["first", "second"]].to_numpy(object))).duplicated().to_numpy()
        tables["lookalikes"] = pairs[~repeated & (pairs["first"] != pairs["second"])]
    if (support := result.record.get("support")) is not None:
        logs = np.log(support["support"].reindex(group_of.index).to_numpy())
        with np.errstate(invalid="ignore"):
            merged = np.exp(np.nan_to_num(logs) @ weights / (np.isfinite(logs) @ weights))
        shares = support["share"].groupby(group_of).sum().reindex(types)
        tables["support"] = pd.DataFrame({"share": shares, "support": merged}, types)
    return tables
