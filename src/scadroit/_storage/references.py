"""Map a reference to and from the slots of an AnnData."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scadroit._inputs.containers import Container, Target, in_memory, tables_of
from scadroit._inputs.fingerprints import fingerprints, still_match
from scadroit._inputs.gene_names import identifiers
from scadroit._inputs.signatures import table_reference
from scadroit._messages import MissingError, either, listing, option
from scadroit._reference.reference import STATISTICS, Reference
from scadroit._storage.formats import REFERENCE, check_version, header, loaded, stored_keys
from scadroit._storage.stores import is_store, open_store

type ReferenceLike = Container | pd.DataFrame | str | PathLike[str]

DEFAULT_KEY = "adroit"
_PER_GENE = (*STATISTICS, "weights", "donor_sums")


def _per_gene(reference: Reference, index: pd.Index) -> dict[str, Any]:
    tables = {name: pd.DataFrame(getattr(reference, name).T, index, reference.types, copy=False) for name in STATISTICS}
    weights = pd.DataFrame({"specificity": reference.specificity, "stability": reference.stability}, index)
    return tables | {"weights": weights, "donor_sums": reference.donor_sums.T}


def write_reference(adata: AnnData, reference: Reference, key: str, *, whole: bool = False) -> None:
    """Store a reference along `adata.var` or, if its genes are other ones, `whole` under `uns`."""
    stored = header(REFERENCE) | {
        "params": reference.params,
        "unit": reference.unit,
        "cell_types": reference.types.to_numpy(dtype=object),
        "labels": reference.labels,
        "colors": reference.colors,
        "donors": reference.donors,
        "n_cells": reference.donor_cells,
        "rna": reference.donor_rna,
        "rna_variance": reference.size_variance,
        "molecules": reference.molecules,
        "droplets": reference.droplets,
        "cautions": reference.cautions,
        "levels": reference.levels,
    }
    if whole:
        stored["var"] = reference.var.assign(**{f"{key}_selected": reference.selected})
        stored["varm"] = _per_gene(reference, reference.var.index)
    adata.uns[key] = stored
    if whole:
        for name in _PER_GENE:
            adata.varm.pop(f"{key}_{name}", None)
        if f"{key}_selected" in adata.var.columns:
            del adata.var[f"{key}_selected"]
    else:
        adata.varm.update({f"{key}_{name}": value for name, value in _per_gene(reference, adata.var_names).items()})
        adata.var[f"{key}_selected"] = reference.selected


def mark_cells(target: Target, key: str, used: np.ndarray) -> None:
    """Record which cells and labels the reference under `key` was made from."""
    stored = target.adata.uns[key]
    stored["fingerprints"] = fingerprints(target, _label_columns(stored), used)


def _label_columns(stored: dict[str, Any]) -> list[str]:
    params = stored["params"]
    return [
        *(params[name] for name in ("groupby", "sample_key", "batch_key") if name in params),
        *sorted(stored.get("levels", ())),
    ]


def _check_cells(target: Target, key: str) -> None:
    """Refuse a reference that no longer describes the cells beside it. Without cells or labels, it stands alone."""
    record = target.adata.uns[key]
    if "fingerprints" not in record or not target.adata.n_obs:
        return
    stored = loaded({name: record[name] for name in ("params", "levels", "fingerprints") if name in record})
    columns = _label_columns(stored)
    if set(columns) <= set(target.obs_columns) and not still_match(target, columns, stored["fingerprints"]):
        raise ValueError(
            f"Cells were dropped or added, or their values in {listing(columns)} changed, since the reference {key!r} "
            "was made. "
            + either(
                "Run scadroit.tl.adroit_reference again, or pass cells[:0] to use the reference as it was.",
                "Make it again with 'scadroit reference'.",
            )
        )


def read_reference(adata: AnnData, key: str) -> Reference:
    """Rebuild the reference stored under `key`."""
    stored = adata.uns[key]
    check_version(stored, key)
    if "varm" in stored:
        var, per_gene = in_memory(stored["var"]), stored["varm"]
    else:
        var = in_memory(adata.var)
        per_gene = {name: adata.varm[f"{key}_{name}"] for name in _PER_GENE if f"{key}_{name}" in adata.varm}
    if len(per_gene) < len(_PER_GENE) or f"{key}_selected" not in var:
        raise MissingError(
            f"The reference {key!r} has lost its entries in .var or .varm, as happens in anndata.concat. "
            + either("Run scadroit.tl.adroit_reference again.", "Run 'scadroit reference' again.")
        )
    stored = loaded({name: value for name, value in stored.items() if name not in {"var", "varm"}})
    types, weights = pd.Index(stored["cell_types"].tolist()), in_memory(per_gene["weights"])
    arrays = {
        name: np.ascontiguousarray(in_memory(per_gene[name])[types].to_numpy(np.float32).T) for name in STATISTICS
    }
    if "molecules" not in stored:  # format 1; of normalised values, a detected gene stands for about three
        counts = 3 * arrays["detected"] if stored["unit"] == "normalized" else stored["rna"]
        stored["molecules"] = counts.sum(axis=1, dtype=np.float64)
    return Reference(
        **arrays,
        molecules=stored["molecules"],
        donor_sums=sparse.csr_array(loaded(per_gene["donor_sums"]).T),
        donor_cells=stored["n_cells"],
        donor_rna=stored["rna"],
        size_variance=stored["rna_variance"],
        var=identifiers(var),
        types=types,
        labels=stored["labels"],
        colors=stored["colors"],
        donors=stored["donors"],
        unit=stored["unit"],
        selected=var[f"{key}_selected"].to_numpy(bool),
        specificity=weights["specificity"].to_numpy(),
        stability=weights["stability"].to_numpy(),
        params=stored["params"],
        droplets=stored.get("droplets", np.zeros(len(types), bool)),
        cautions=stored.get("cautions", np.full(len(types), "", object)),
        levels=stored.get("levels", {}),
    )


def as_anndata(reference: Reference, key: str) -> AnnData:
    """Give an AnnData with no cells that holds only the reference."""
    adata = AnnData(np.empty((0, len(reference.var)), np.float32), var=reference.var.copy())
    write_reference(adata, reference, key)
    return adata.copy()


def has_own_reference(adata: AnnData) -> bool:
    """Tell labelled cells from mixtures, to which a reference is at most attached."""
    return any("matching" not in adata.uns[key] for key in stored_keys(adata, REFERENCE))


def find_reference(data: Container, key: str | None, prefer: str | None = None) -> tuple[AnnData, str]:
    """Locate a current reference: on the table `prefer` if that has one, or else on the only table that does."""
    keys = {name: stored_keys(adata, REFERENCE) for name, adata in tables_of(data).items()}
    holders = [name for name, found in keys.items() if (key in found if key else found)]
    if not holders:
        if others := [other for found in keys.values() for other in found]:
            raise MissingError(f"There is no reference under the key {key!r}. Choose from {listing(others)}.")
        raise MissingError(
            "No reference was found. "
            + either(
                "Run scadroit.tl.adroit_reference(cells, groupby=...) on the labelled cells first, and pass them as "
                "the reference, or attach them with scadroit.pp.match_genes.",
                "Make one with 'scadroit reference CELLS --groupby COLUMN'.",
            )
        )
    if prefer in holders:
        holders = [prefer]
    holders = [name for name in holders if has_own_reference(tables_of(data)[name])] or holders
    if len(holders) > 1:
        raise ValueError(
            f"The modalities {listing(holders)} each hold a reference. Pass one, as in mdata[{holders[0]!r}]."
        )
    found = keys[holders[0]]
    if key is None and DEFAULT_KEY not in found and len(found) > 1:
        raise ValueError(
            f"There are several references: {listing(found)}. Choose one with " + option("reference_key") + "."
        )
    holder, key = Target(data, holders[0]), key or (DEFAULT_KEY if DEFAULT_KEY in found else found[0])
    _check_cells(holder, key)
    return holder.adata, key


def load_reference(source: ReferenceLike, key: str | None) -> tuple[Reference, str]:
    """Read the reference of an object, or of a store without loading its cells, or make one from a table."""
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        if not path.exists():
            raise FileNotFoundError(f"The reference {str(path)!r} does not exist. Check the path.")
        if not (path.is_dir() or path.suffix.startswith(".h5") or is_store(path)):
            return table_reference(path), key or DEFAULT_KEY
        with open_store(path, ("obs", "var", "varm", "uns")) as data:
            return load_reference(data, key)
    if isinstance(source, pd.DataFrame):
        return table_reference(source), key or DEFAULT_KEY
    holder, key = find_reference(source, key)
    return read_reference(holder, key), key
