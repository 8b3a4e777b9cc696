"""What a map can be coloured by: a cell type, a column of `obs`, or a gene."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scadroit._blocks.block import as_dense
from scadroit._blocks.rows import Rows
from scadroit._blocks.threads import thread_count
from scadroit._inputs.colors import OTHER_COLOR, category_colors, for_drawing
from scadroit._inputs.labels import as_text, encode
from scadroit._inputs.values import Expression, open_source
from scadroit._messages import MissingError, choices
from scadroit.pl._types import Names, Types

PROPORTION = "Proportion"
_MAX_CATEGORIES = 200


@dataclass(frozen=True)
class Quantity:
    """A number for each row of the result."""

    name: str
    values: np.ndarray
    unit: str


@dataclass(frozen=True)
class Categories:
    """A position in `labels` and `colors` for each row of the result."""

    name: str
    values: np.ndarray
    labels: list[str]
    colors: list[str]


type Feature = Quantity | Categories


def read_features(
    types: Types, wanted: Names | None, palette: dict[str, str], layer: str | None, gene_symbols: str | None
) -> list[Feature]:
    """Look each name up among the types, then in `obs`, and then among the genes."""
    target, columns = types.result.target, types.result.proportions.columns
    stored = {columns[own[0]]: k for k, own in enumerate(types.columns) if len(own) == 1}
    positions = stored | {label: k for k, label in enumerate(types.labels)}
    wanted = types.labels if wanted is None else np.ravel(np.array(wanted, dtype=object)).tolist()
    if not (names := list(dict.fromkeys(map(as_text, wanted)))):
        raise ValueError("color= is empty. Name cell types, columns of .obs or genes, or leave it out.")
    genes = [name for name in names if name not in positions and name not in target.obs_columns]
    found: dict[str, Feature] = {**_genes(types, genes, layer, gene_symbols)} if genes else {}
    for name in names:
        if name in positions:
            found[name] = Quantity(types.labels[positions[name]], types.share(positions[name]), PROPORTION)
        elif name not in found:
            found[name] = _column(types, name, palette)
    return [found[name] for name in names]


def dominant_types(shown: Types, every: Types) -> Categories:
    """Give each row's largest type, or "other" where that is not shown."""
    labels, colors = (part[:-1] for part in shown.with_rest())
    code_of = np.array([shown.labels.index(name) if name in shown.labels else len(labels) - 1 for name in every.labels])
    return Categories("", code_of[every.whole()[:, : len(every.labels)].argmax(axis=1)], labels, colors)


def _column(types: Types, name: str, palette: dict[str, str]) -> Feature:
    target = types.result.target
    column = target.obs_column(name, "color")
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return Quantity(name, column.to_numpy(np.float64, na_value=np.nan), "")
    codes, labels = encode(column)
    if len(labels) > _MAX_CATEGORIES:
        raise ValueError(
            f"color={name!r} has {len(labels):,} different values, and a legend holds {_MAX_CATEGORIES}. If they are "
            "numbers, convert them with pandas.to_numeric."
        )
    stored = target.adata.uns.get(f"{name}_colors")
    colors = dict(zip(labels, for_drawing(category_colors(len(labels), np.arange(len(labels)), stored)), strict=True))
    if stored is None and set(labels) <= set(types.labels):
        colors |= zip(types.labels, types.colors, strict=True)
    shown = [palette.get(label, colors[label]) for label in labels]
    return Categories(name, codes % (len(labels) + 1), [*labels, "missing"], [*shown, OTHER_COLOR])


def _genes(types: Types, names: list[str], layer: str | None, gene_symbols: str | None) -> dict[str, Quantity]:
    """Read all the genes in one pass. A gene that occurs more than once is summed."""
    target = types.result.target
    known = target.adata.var_names if gene_symbols is None else target.var_column(gene_symbols, "gene_symbols")
    columns = pd.Index(names).get_indexer(pd.Index(known))
    if unknown := [name for k, name in enumerate(names) if k not in columns]:
        raise MissingError(
            f"color={unknown[0]!r} is no cell type, column of .obs or gene. Choose from "
            f"{choices(unknown[0], [*types.labels, *target.obs_columns, *known])}."
        )
    expression = Expression(target.adata, layer, False, "scadroit.pl.spatial_scatter(data, ...")
    if (matrix := expression.matrix(layer, use_raw=False)) is None:
        raise ValueError(".X is empty. Pass layer= with the layer that holds the genes' values.")
    rows = Rows(open_source(matrix, thread_count(None)), np.arange(target.adata.n_obs))
    values = rows.move_columns(columns, len(names)).stack(as_dense, description="Reading")
    return {name: Quantity(name, values[:, k], layer or "Expression") for k, name in enumerate(names)}
