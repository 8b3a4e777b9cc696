"""Convert between fractions of RNA and fractions of cells."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from scadroit._inputs.labels import as_text
from scadroit._messages import listing, option
from scadroit._methods._method import Method
from scadroit._reference.reference import Reference

type CellSizes = Mapping[str, float] | pd.Series


def rna_per_cell(reference: Reference, cell_sizes: CellSizes | None, method: Method) -> np.ndarray | None:
    """Give the user's RNA content of each type, or else the reference's, or `None` if that does not tell."""
    if cell_sizes is None:
        return method.cell_sizes(reference) if reference.unit == "counts" else None
    if not isinstance(cell_sizes, Mapping | pd.Series):
        raise TypeError(
            option("cell_sizes") + " takes a dict or Series from cell type to RNA per cell, such as {'beta': 1.4, ...}."
        )
    given = {as_text(name): size for name, size in cell_sizes.items()}
    sizes = [given.get(label, given.get(name)) for label, name in zip(reference.labels, reference.types, strict=True)]
    values = pd.to_numeric(pd.Series(sizes, dtype=object), errors="coerce").to_numpy(np.float64)
    if (bad := ~(np.isfinite(values) & (values > 0))).any():
        raise ValueError(
            option("cell_sizes")
            + f" has no positive number for {listing(reference.labels[bad])}. Give one for every type, in any unit."
        )
    return values


def conversion(reference: Reference, sizes: np.ndarray | None, have: str, want: str) -> np.ndarray:
    """Give the factor for each type that turns amounts of `have` into amounts of `want`."""
    if want not in {"cells", "rna"}:
        raise ValueError(option("fractions", want) + " is unknown. Choose 'cells' or 'rna'.")
    if have == want:
        return np.ones(len(reference.types))
    if sizes is None:
        kind = "purified bulk profiles" if reference.unit == "bulk" else "normalised values, such as TPM or RPKM"
        raise ValueError(
            f"The reference holds {kind}, which do not tell RNA per cell. Pass "
            + option("fractions", have)
            + ", or each type's RNA content as "
            + option("cell_sizes")
            + ". If its rows are counts of single cells after all, build it with "
            + option("unit", "counts")
            + "."
        )
    return sizes if want == "rna" else 1 / sizes
