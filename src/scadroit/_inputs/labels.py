"""Cell-type labels, and the names under which they can be stored."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from scadroit._messages import MissingError, choices, either, listing, option

_RESERVED = {"", ".", "..", "_index", "zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata"}


def as_text(value: object) -> str:
    """Write a label as text. Cluster numbers that missing values turned into floats lose their `.0`."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def encode(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Give a code for each row, -1 where it is missing, and the categories as text."""
    values = pd.Categorical(column)
    merged, categories = pd.factorize(np.array([as_text(value) for value in values.categories], dtype=object))
    return np.append(merged, -1)[values.codes], categories


def storable_names(labels: Iterable[str]) -> pd.Index:
    """Change the labels that h5ad or zarr refuse as column names, without ever merging two."""
    labels = list(labels)
    cleaned = [re.sub(r"[/\\\x00]", "_", label) for label in labels]
    cleaned = [f"type_{name}" if name in _RESERVED or name.startswith("__") else name for name in cleaned]
    taken = {label for label, name in zip(labels, cleaned, strict=True) if label == name}
    names = []
    for label, stem in zip(labels, cleaned, strict=True):
        name, number = stem, 1
        while name != label and name in taken:
            number += 1
            name = f"{stem}_{number}"
        taken.add(name)
        names.append(name)
    return pd.Index(names)


def type_positions(
    wanted: Iterable[object] | str, names: Iterable[str], labels: Iterable[str], argument: str
) -> np.ndarray:
    """Find cell types by the user's label or by their stored name."""
    names = list(names)
    lookup = {name: k for known in (names, labels) for k, name in enumerate(known)}
    texts = [as_text(name) for name in ([wanted] if isinstance(wanted, str) else wanted)]
    if unknown := [name for name in texts if name not in lookup]:
        raise MissingError(
            either(argument, option(argument))
            + f" names unknown cell types: {listing(unknown)}. Choose from {choices(unknown[0], names)}."
        )
    return np.array([lookup[name] for name in texts], dtype=np.intp)


def stored_positions(wanted: Iterable[object] | str, names: Iterable[str], argument: str) -> np.ndarray:
    """Find cell types by the user's label in a table that has only their stored names."""
    labels = [wanted] if isinstance(wanted, str) else map(as_text, wanted)
    return type_positions(storable_names(labels), names, (), argument)
