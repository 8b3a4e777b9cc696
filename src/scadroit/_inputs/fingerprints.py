"""Tell whether the cells and labels of an object are still those that its reference was made from."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scadroit._inputs.containers import Target
from scadroit._inputs.labels import encode


def fingerprints(target: Target, columns: Sequence[str], used: np.ndarray) -> np.ndarray:
    """Give sums of hashes, of which one stays the same if cells are only renamed, reordered, or cut to those `used`."""
    labels, labelled = _label_hashes(target, columns)
    by_name = _tie(labels, _name_hashes(target))
    return np.array(
        [_by_position(labels[labelled]), _by_position(labels[used]), by_name[labelled].sum(), by_name[used].sum()]
    ).view(np.int64)


def still_match(target: Target, columns: Sequence[str], stored: np.ndarray) -> bool:
    """Compare with the `fingerprints` of an earlier state."""
    labels, labelled = _label_hashes(target, columns)
    known = np.asarray(stored, np.int64).view(np.uint64)
    return _by_position(labels[labelled]) in known or _tie(labels, _name_hashes(target))[labelled].sum() in known


def _label_hashes(target: Target, columns: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Hash each row's values, and mask the rows that have one in the first column."""
    hashes, encoded = np.zeros(target.adata.n_obs, np.uint64), [encode(target.obs_column(c, c)) for c in columns]
    for codes, categories in encoded:
        hashes = _tie(hashes, pd.util.hash_array(np.append(categories, ""))[codes])
    return hashes, encoded[0][0] >= 0


def _name_hashes(target: Target) -> np.ndarray:
    return pd.util.hash_array(target.adata.obs_names.to_numpy(object), categorize=False)


def _by_position(hashes: np.ndarray) -> np.uint64:
    return _tie(hashes, np.arange(len(hashes), dtype=np.uint64)).sum()


def _tie(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(first + second)
