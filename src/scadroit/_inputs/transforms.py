"""Tell transformed values from linear ones, whatever those were divided by.

No transform is known here by its formula. Linear expression is counts times a factor, so it has these properties, and
a log, a root, a rank or a floor destroys at least one:

- its lowest values rise from zero in equal steps;
- whole numbers vary between rows at least as much as counting makes them;
- it has a long tail, and spans about the range that the reference does.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse, special

from scadroit._blocks.survey import MAX_LOG
from scadroit._model.problem import Problem

_FEW_GENES, _TRANSCRIPTOME = 300, 15_000
_MANY_GENES = 5000
_N_HIGHEST, _MIN_VARIANCE = 30, 0.7  # genes, and their variance over their mean
_FLOOR_SHARE = 0.05  # of a row's total, below which a floor does no harm
_MIN_RANGE = 0.55, 0.65  # of the reference's, on a panel and a transcriptome; other assays reach 0.7, and roots 0.6


def transformation(
    survey: np.ndarray,
    n_genes: int,
    some_rows: Callable[[], sparse.csr_array],
    *,
    guess: bool,
    ran_log1p: bool,
    ran_scale: bool,
) -> str | None:
    """Say what shows that the surveyed rows are not linear, or give `None`.

    `some_rows` reads a sample of the matrix. `guess` allows evidence that needs all rows. The other flags
    say which of Scanpy's steps have left their marks on the object; those stay when counts are put back, so they
    decide nothing alone.
    """
    if survey["negative"].any():
        few = survey["negative"].sum() < survey["positive"].sum() / 4
        return f"has negative values, as after {'batch correction' if few else 'scaling, batch correction'} or a log"
    filled = survey[survey["positive"] > 0]
    if len(filled) > 2 and _have_floor(filled, n_genes).mean() > 0.5:
        return "has a floor under every gene, such as a pseudocount or an array's background (subtract it)"
    if guess and not (survey["fractional"].any() or survey["large"].any()) and _too_steady_for_counts(some_rows()):
        return "looks log-transformed and rounded (small whole numbers that vary less than any counts)"
    # A row with a single value is the same on every scale.
    rows = survey[(survey["fractional"] > survey["positive"] / 10) & np.isfinite(survey["second"])]
    if len(rows) and _have_unequal_steps(rows).mean() > 0.1:
        return "is log-transformed, or bent in another way (its smallest values do not rise in equal steps)"
    rows = rows[rows["fractional"] > rows["positive"] / 2]
    if not len(rows):
        return None
    unclear = ~_are_scaled_counts(rows)
    small = unclear & (rows["largest"] <= MAX_LOG)
    if not guess:
        return None

    largest, flat = rows["largest"].max(), unclear & _are_flat(rows)
    if ran_scale and unclear.mean() > 0.5 and not _have_one_total(rows):
        return "looks scaled (no whole numbers, and .var holds the 'mean' and 'std' of scanpy.pp.scale)"
    if ran_log1p and (flat & (rows["positive"] < n_genes / 2)).mean() > 0.9:
        return "looks log-transformed (a narrow range of values, after scanpy.pp.log1p)"
    if largest <= 1 or _have_one_total(rows):
        return None
    if largest <= MAX_LOG and (unclear if ran_log1p else flat).mean() > 0.5:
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


def _have_floor(rows: np.ndarray, n_genes: int) -> np.ndarray:
    """Mask rows without a zero, whose smallest value is shared by many genes and makes up much of the total."""
    shared = (rows["n_smallest"] >= max(n_genes / 20, 5)) & (rows["n_smallest"] < n_genes)
    return (rows["positive"] == n_genes) & shared & (rows["smallest"] * n_genes > _FLOOR_SHARE * rows["total"])


def _have_unequal_steps(rows: np.ndarray) -> np.ndarray:
    """Mask rows whose two smallest values recur as counts do, though the second is no multiple of the first."""
    pair = np.stack([rows["smallest"], rows["second"]]).astype(np.float64)
    rounding = np.zeros(len(rows))
    for step in (1e-4, 1e-3, 0.01, 0.1, 1):
        rounding[(np.abs(pair / step - np.rint(pair / step)) < 2e-7 * pair / step).all(axis=0)] = step
    multiples = np.maximum(np.rint(pair[1] / pair[0]), 2)
    unequal = np.abs(pair[1] - multiples * pair[0]) > rounding * (multiples + 1) / 2 + 0.002 * pair[1]
    recur = (rows["n_smallest"] >= np.maximum(rows["positive"] / 20, 3)) & (
        rows["n_second"] > rows["n_smallest"] / 20 + 1
    )
    # So do sums of cells that were normalised one by one, but those keep their long tail.
    return unequal & recur & (rows["spread"] < 2 * 2 ** _breadth(rows))


def _too_steady_for_counts(rows: sparse.csr_array) -> bool:
    """Test whether the highest genes vary less between rows than Poisson counts, whose variance is their mean."""
    rows = rows[np.flatnonzero(np.diff(rows.indptr))]
    if rows.shape[0] < 4 or rows.shape[1] < _N_HIGHEST:
        return False
    highest = rows[:, np.argsort(rows.sum(axis=0))[-_N_HIGHEST:]].toarray()
    if np.median(highest.mean(axis=0)) < 1.5:  # a log hardly changes counts so low
        return False
    ratio = np.median(highest.var(axis=0, ddof=1) / np.maximum(highest.mean(axis=0), 1e-9))
    degrees = len(highest) - 1
    return bool(np.ptp(highest, axis=0).any() and ratio < _MIN_VARIANCE * special.chdtri(degrees, 0.7) / degrees)


def compressed_range(problem: Problem) -> str | None:
    """Say how far the genes of deep mixtures lie closer together than the reference's, if too far for any assay.

    The range runs from a tenth to four tenths down the ranking of each side's genes, where neither a tissue's few
    abundant genes nor the noise of rare ones reach.
    """
    if problem.spatial or not (problem.deep or np.median(problem.n_detected) > _MANY_GENES):
        return None
    reference, genes = problem.reference, problem.genes[problem.gene_totals[problem.genes] > 0]
    ours, theirs = problem.gene_totals[genes], reference.cpm.mean(axis=0)
    their_counts = theirs[genes] / 1e6 * np.median(reference.molecules) * len(reference.types)
    if (n := min(len(genes), 2.5 * (ours >= 10).sum(), 2.5 * (their_counts >= 10).sum(), 12_000)) < 100:
        return None
    found, *ranges = (np.ptp(np.log(np.sort(x)[[-int(0.1 * n), -int(0.4 * n)]])) for x in (ours, theirs[genes], theirs))
    expected = min(ranges)  # the mixtures may list only their highest genes, which are not the reference's
    if found >= _MIN_RANGE[int(n > _MANY_GENES)] * expected or expected < 0.5:
        return None
    return (
        f"looks transformed, or has a floor under every gene (on the log scale, its genes span {found / expected:.0%} "
        "of their range in the reference)"
    )


def _are_flat(rows: np.ndarray) -> np.ndarray:
    """Mask rows that lack the long tail of linear expression, which grows with the number of genes.

    Over a transcriptome, `spread` is above 30 for TPM and below 8 for its logs; over a panel, above 2.6 and below 2.3.
    """
    breadth = _breadth(rows)
    return (rows["spread"] < 2.4 * 5**breadth) & (rows["tail"] < 1.5 + breadth)


def _breadth(rows: np.ndarray) -> np.ndarray:
    """Give 0 for a panel, and 1 for a transcriptome."""
    return np.clip(np.log(rows["positive"] / _FEW_GENES) / np.log(_TRANSCRIPTOME / _FEW_GENES), 0, 1)


def _have_one_total(rows: np.ndarray) -> bool:
    """Recognise shares of a total. Quantile-normalised logs have one total too, but also one largest value."""
    totals, largest = rows["total"], rows["largest"]
    if is_power_of_ten(totals).all():
        return True
    return bool(np.ptp(totals) < 1e-5 * totals.max() and np.ptp(largest) > 0.01 * largest.max())
