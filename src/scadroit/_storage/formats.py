"""The marks by which stored references and results are found and dated."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

REFERENCE = "scadroit.reference"
RESULT = "scadroit.result"
FORMAT_VERSION = 1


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
    if key in adata.uns and key not in stored_keys(adata, kind):
        raise ValueError(
            f".uns[{key!r}] already holds something else. Choose another key_added=, or delete that entry."
        )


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
