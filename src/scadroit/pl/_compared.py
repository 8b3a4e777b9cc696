"""Results that are drawn side by side, such as those of several methods."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._inputs.containers import Container, tables_of
from scadroit._inputs.labels import as_text
from scadroit._storage.formats import RESULT, stored_keys
from scadroit._storage.results import DEFAULT_KEY, Result, read_result

type Compared = Container | pd.DataFrame | tuple[pd.DataFrame, AnnData]
type Keys = str | Sequence[str] | None

MAX_VECTOR_POINTS = 5000  # more are stored as an image in PDF and SVG


def read_results(data: Compared, key: Keys, mod: str | None) -> list[Result]:
    """Read the results that are named, or else the default one, or else all."""
    if isinstance(data, tuple):
        data = data[-1]
    if isinstance(data, pd.DataFrame):
        if "method" in data.columns:
            raise TypeError(
                "This table holds scores, which scadroit.pl.cross_validation draws. For the estimates behind them, "
                "call scadroit.tl.cross_validate with return_estimates=True."
            )
        table = data.rename(index=str, columns=as_text)
        data = AnnData(obs=table[[]], obsm={DEFAULT_KEY: table})
    if key is None:
        tables = [adata for name, adata in tables_of(data).items() if mod is None or name in {mod, None}]
        has_default = any(DEFAULT_KEY in adata.obsm for adata in tables)
        key = [] if has_default else [found for adata in tables for found in stored_keys(adata, RESULT)]
    return [
        read_result(data, one, mod) for one in dict.fromkeys([key] if isinstance(key, str) else key or [DEFAULT_KEY])
    ]


def point_style(n_points: int) -> dict:
    """Give options of `scatter` under which this many points stay apart."""
    area = float(np.clip(300 / np.sqrt(max(n_points, 1)), 2, 18))
    edge = 0.25 if area > 8 else 0
    return {
        "s": area,
        "linewidths": edge,
        "edgecolors": "0.2",
        "alpha": 0.85,
        "rasterized": n_points > MAX_VECTOR_POINTS,
    }


def scatter_offsets(n_points: int, width: float) -> np.ndarray:
    """Spread points evenly over a width around 0, in the same way every time."""
    golden = (np.sqrt(5) - 1) / 2
    return width * ((0.5 + golden * np.arange(n_points)) % 1 - 0.5)
