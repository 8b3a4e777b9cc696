"""The marks by which stored references and results are found and dated."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from scadroit._messages import option

REFERENCE = "scadroit.reference"
RESULT = "scadroit.result"
PURIFIED = "scadroit.purified"
FORMAT_VERSION = 2

_SUFFIXES = {  # of the entries that are written or cleared under a key, beside those in `varm`
    REFERENCE: {"var": ["_selected"]},
    RESULT: {
        "obsm": ["", "_lower", "_upper", "_uncalibrated", "_parts"],
        "obs": [
            "_fit",
            "_unexplained",
            "_outlier",
            "_total",
            "_first",
            "_second",
            "_confidence",
            "_class",
            "_coarse",
            "_coarse_confidence",
        ],
    },
    PURIFIED: {"layers": [""]},
}


def header(kind: str) -> dict[str, Any]:
    """Give the entries that every `uns` record starts with."""
    return {"format": kind, "format_version": FORMAT_VERSION}


def stored_keys(adata: AnnData, kind: str) -> list[str]:
    """List the keys of `uns` that hold records of this kind."""
    records = {key: value for key, value in adata.uns.items() if isinstance(value, Mapping) and "format" in value}
    return [key for key, value in records.items() if str(loaded(value["format"])) == kind]


def check_version(stored: Mapping[str, Any], key: str) -> None:
    """Refuse a record from a later release."""
    if (version := loaded(stored["format_version"])) > FORMAT_VERSION:
        raise ValueError(
            f".uns[{key!r}] has format version {version}, but this scadroit reads up to {FORMAT_VERSION}. Upgrade "
            "scadroit."
        )


def check_key(adata: AnnData, key: str, kind: str) -> None:
    """Refuse a `key_added` that cannot be saved, or that would overwrite something else."""
    if not isinstance(key, str) or not key.strip(".") or not all(c.isalnum() or c in "_-." for c in key):
        raise ValueError(f"key_added={key!r} cannot be saved. Use only letters, digits, '_', '-' and '.'.")
    if key not in stored_keys(adata, kind) and (taken := _entries_in_the_way(adata, key, kind)):
        raise ValueError(
            f"{taken[0]} already holds something else. Choose another "
            + option("key_added")
            + ", or delete that entry."
        )


def _entries_in_the_way(adata: AnnData, key: str, kind: str) -> list[str]:
    if key in adata.uns:
        return [f".uns[{key!r}]"]
    named = {
        slot: [key + suffix for suffix in suffixes if key + suffix in getattr(adata, slot)]
        for slot, suffixes in _SUFFIXES[kind].items()
    }
    # Joining objects drops a record, and leaves its slots: a result's columns, or those under the default key.
    if {f"{key}_fit", f"{key}_unexplained"} <= set(named.get("obs", ())) or (kind, key) == (REFERENCE, "adroit"):
        return []
    others = tuple(
        f"{other}_" for of_kind in _SUFFIXES for other in stored_keys(adata, of_kind) if len(other) > len(key)
    )
    named["varm"] = [name for name in adata.varm if name.startswith(f"{key}_") and not name.startswith(others)]
    own_results = stored_keys(adata, RESULT)
    return [f".{slot}[{name!r}]" for slot, names in named.items() for name in names if name not in own_results]


def loaded(value: Any) -> Any:
    """Bring a stored value into memory, as `read_lazy` leaves arrays on disk."""
    if isinstance(value, Mapping):
        return {name: loaded(entry) for name, entry in value.items()}
    if hasattr(value, "to_memory"):
        return value.to_memory()
    if hasattr(value, "compute"):
        value = value.compute()
    return value.item() if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 else value


def without_none(params: Mapping[str, Any]) -> dict[str, Any]:
    """Drop unset parameters, which not every reader of h5ad knows."""
    return {name: value for name, value in params.items() if value is not None}
