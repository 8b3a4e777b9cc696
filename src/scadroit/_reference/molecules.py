"""Bring cells to molecules, whatever their unit, as it is molecules that set the noise of a count."""

import numpy as np
import pandas as pd

_TYPICAL_COUNT = 2  # of a detected gene in a cell whose molecules were counted
_MAX_TYPICAL_COUNT = 8  # beyond this, a row with many zeros holds amplified reads
_MAX_DENSE_COUNT = 100  # the same for a row that detects most of its genes, and so may really be deep
_MIN_GENES = 50  # detected in a row; with fewer, it does not show its depth
_MANY_GENES = 200  # with fewer, a large typical count may come from a panel of the cell's own markers
_OTHER_ASSAY = 5  # times the values per molecule of the plainest cells
_OUTLIER_DEPTH = 8  # times the median cell of the type
_OUTLIER_SHARE = 0.2  # of a type's RNA, below which its outliers are left as they are
_TRANSCRIPTOME = 3000  # genes, which hold most of any type's RNA


def typical_values(survey: np.ndarray) -> np.ndarray:
    """Give the squared mean root of each row's positive values, which a few abundant genes hardly move."""
    return (survey["roots"] / np.maximum(survey["positive"], 1)) ** 2


def values_per_molecule(survey: np.ndarray, n_genes: int) -> np.ndarray:
    """Give each row's unit: its smallest value, unless its typical value shows that molecules were amplified."""
    smallest, typical = survey["smallest"].astype(np.float64), typical_values(survey)
    sparse_row = survey["positive"] < n_genes / 2
    units = np.where(sparse_row, typical / _TYPICAL_COUNT, np.maximum(typical / _MAX_DENSE_COUNT, smallest))
    return np.where((typical > _MAX_TYPICAL_COUNT * smallest) & (survey["positive"] >= _MANY_GENES), units, smallest)


def other_assay(survey: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Mask the cells with many times the values per molecule of the rest, such as plate reads among droplet counts."""
    telling = survey["positive"] >= _MIN_GENES
    if not telling.any():
        return telling
    fence = _OTHER_ASSAY * np.quantile(units[telling], 0.02)
    beyond = telling & (units > fence)
    return beyond & (beyond.any() and np.median(units[beyond]) > 2 * fence)  # or they are the tail of one assay


def molecule_scales(survey: np.ndarray, units: np.ndarray, types: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Give each cell the factor that divides by its run's unit, and that keeps a few deep cells from leading a type."""
    filled = survey["total"] > 0
    scales = 1 / _lower_medians(units, runs, filled)
    molecules, pairs = survey["total"] * scales, types.astype(np.int64) * (runs.max() + 1) + runs
    excess = molecules / _lower_medians(molecules, pairs, filled)
    outliers = (excess > _OUTLIER_DEPTH) & (survey["positive"] >= _MIN_GENES)
    if outliers.any():  # a total that a few genes make is no sign of depth
        outliers &= survey["roots"] > np.sqrt(_OUTLIER_DEPTH) * _lower_medians(survey["roots"], pairs, filled)
    led = np.bincount(types, molecules * outliers) > _OUTLIER_SHARE * np.bincount(types, molecules)
    return np.where(outliers & led[types], scales / np.maximum(excess, 1), scales)


def to_one_total(
    totals: np.ndarray, molecules: float, mean: np.ndarray, *, of_cells: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Give rows that do not tell their RNA the factor that brings them to `molecules`, and the share that they list.

    Rows that list only markers are on one scale already, and their sums differ by what the other genes hold.
    """
    totals = np.where(totals > 0, totals, totals.max())
    coverage = totals / totals.max() if _is_part_of_one_scale(mean, of_cells=of_cells) else np.ones(len(totals))
    return molecules * coverage / totals, coverage


def _is_part_of_one_scale(mean: np.ndarray, *, of_cells: bool) -> bool:
    """Tell a choice of genes from profiles of differing depth, whose sums rise and fall with their typical gene."""
    if mean.any(axis=0).sum() >= _TRANSCRIPTOME:
        return False
    common = (mean > 0).mean(axis=0) >= 3 / 4
    logs = pd.DataFrame(np.log(np.where(mean > 0, mean, np.nan)[:, common]))
    levels = (logs - logs.median()).median(axis=1)
    as_given, normalized = levels.std(), (levels - np.log(mean.sum(axis=1))).std()
    # In doubt, single cells are normalised and a table is left as it is.
    return bool(normalized > 1.5 * as_given + 0.15) if of_cells else not as_given > 1.5 * normalized


def _lower_medians(values: np.ndarray, groups: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Give each value the median of its group's counted values, or 1 if there are none."""
    by_group = pd.Series(np.where(counted, values, np.nan)).groupby(groups)
    return by_group.transform("quantile", 0.5, interpolation="lower").fillna(1).to_numpy()
