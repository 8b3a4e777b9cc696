"""Tell logged or scaled values from linear ones, whatever those were divided by."""

import numpy as np

_MAX_LOG = 30  # log2 of a billion
_BASES = (np.e, 2, 10)
_FEW_GENES, _TRANSCRIPTOME = 300, 15_000
_MANY_GENES = 5000


def transformation(survey: np.ndarray, n_genes: int, *, guess: bool, ran_log1p: bool, ran_scale: bool) -> str | None:
    """Say what shows that the surveyed rows are not linear, or give `None`.

    `guess` allows evidence that needs all rows. The other flags say which of Scanpy's steps have left their marks on
    the object; those stay when counts are put back, so they decide nothing alone.
    """
    if survey["negative"].any():
        return "has negative values, as after scaling or a log"
    # Whole numbers are counts, and a row with a single value is the same on every scale.
    rows = survey[(survey["fractional"] > survey["positive"] / 2) & np.isfinite(survey["second"])]
    if not len(rows):
        return None
    unclear = ~_are_scaled_counts(rows)
    small = unclear & (rows["largest"] <= _MAX_LOG)
    if (small & _are_logged_counts(rows)).mean() > 0.1:
        return "is log-transformed (undoing the log gives counts)"
    if not guess:
        return None

    largest, flat = rows["largest"].max(), unclear & _are_flat(rows)
    if ran_scale and unclear.mean() > 0.5 and not _have_one_total(rows):
        return "looks scaled (no whole numbers, and .var holds the 'mean' and 'std' of scanpy.pp.scale)"
    if ran_log1p and (flat & (rows["positive"] < n_genes / 2)).mean() > 0.9:
        return "looks log-transformed (a narrow range of values, after scanpy.pp.log1p)"
    if largest <= 1 or _have_one_total(rows):
        return None
    if largest <= _MAX_LOG and (unclear if ran_log1p else flat).mean() > 0.5:
        return f"looks log-transformed (a narrow range, with no whole numbers and none above {largest:.1f})"
    if n_rows := (small & flat & (rows["largest"] > 1) & (rows["positive"] >= _MANY_GENES)).sum():
        return f"looks log-transformed in {n_rows:,} of its {len(survey):,} rows (a narrow range of values)"
    return None


def is_power_of_ten(values: np.ndarray) -> np.ndarray:
    """Mask the totals that people normalise to, and the steps that they round to."""
    exponents = np.log10(values)
    return np.abs(exponents - np.rint(exponents)) < 1e-5


def _are_scaled_counts(rows: np.ndarray) -> np.ndarray:
    """Mask rows of whole multiples of their smallest value, unless rounding to a few decimals explains that."""
    rounded = is_power_of_ten(rows["smallest"]) & (rows["total"] > 5 * rows["smallest"] * rows["positive"])
    return (rows["uneven"] == 0) & ~rounded


def _are_logged_counts(rows: np.ndarray) -> np.ndarray:
    """Mask rows whose two smallest values are, once `log(1 + x)` is undone, one count and a few counts."""

    def is_few(ratios: np.ndarray) -> np.ndarray:
        return (np.abs(ratios - np.rint(ratios)) < 2e-5 * ratios) & (ratios > 1.5) & (ratios < 20)

    one, more = (np.minimum(rows[name], _MAX_LOG).astype(np.float64) for name in ("smallest", "second"))
    undone = [is_few(np.expm1(more * np.log(base)) / np.expm1(one * np.log(base))) for base in _BASES]
    return np.any(undone, axis=0) & ~is_few(more / one)


def _are_flat(rows: np.ndarray) -> np.ndarray:
    """Mask rows that lack the long tail of linear expression, which grows with the number of genes.

    Over a transcriptome, `spread` is above 30 for TPM and below 8 for its logs; over a panel, above 2.6 and below 2.3.
    """
    breadth = np.clip(np.log(rows["positive"] / _FEW_GENES) / np.log(_TRANSCRIPTOME / _FEW_GENES), 0, 1)
    return (rows["spread"] < 2.4 * 5**breadth) & (rows["tail"] < 1.5 + breadth)


def _have_one_total(rows: np.ndarray) -> bool:
    """Recognise shares of a total. Quantile-normalised logs have one total too, but also one largest value."""
    totals, largest = rows["total"], rows["largest"]
    if is_power_of_ten(totals).all():
        return True
    return bool(np.ptp(totals) < 1e-5 * totals.max() and np.ptp(largest) > 0.01 * largest.max())
