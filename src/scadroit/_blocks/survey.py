"""What kind of values each row holds."""

import math

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import in_place

MAX_LOG = 30  # log2 of a billion
ROW_SURVEY = np.dtype(
    [
        ("total", np.float64),  # NaN or infinite if any value is
        ("positive", np.int32),
        ("negative", np.int32),
        ("fractional", np.int32),
        ("unordered", np.int32),  # entries out of column order, which may hide a repeated column
        ("large", np.int32),  # values above MAX_LOG
        ("roots", np.float32),  # sum of the square roots
        ("smallest", np.float32),  # of the positive values
        ("n_smallest", np.int32),
        # The rest is filled only for rows that may be no plain counts: those with fractions, or without a 1.
        ("second", np.float32),  # the next larger value; infinite if all are the same
        ("n_second", np.int32),
        ("largest", np.float32),
        ("uneven", np.int32),  # values that are no whole multiple of the smallest
        ("spread", np.float32),  # mean square of the positive values over their squared mean
        ("tail", np.float32),  # the same with each value weighted by its size, which ignores the small ones
    ]
)


def survey_rows(block: Block, *, steps: bool = True) -> np.ndarray:
    """Give one `ROW_SURVEY` record per row. Without `steps`, all rows are taken for plain counts."""
    records = np.zeros(len(block.starts), ROW_SURVEY)
    _survey(block, records)
    records["smallest"] = 1
    unusual = np.flatnonzero((records["fractional"] > 0) | (records["n_smallest"] == 0) & (records["positive"] > 0))
    if steps and len(unusual):  # so that plain counts never wait for this kernel to compile
        _survey_steps(block, records, unusual)
    return records


@in_place
def _survey(block: Block, records: np.ndarray) -> None:
    data, columns = block.data, block.indices
    for i in range(len(records)):
        start, end = np.uint64(block.starts[i]), np.uint64(block.ends[i])
        total, roots, positive, negative, fractional, ones, large, unordered = 0.0, np.float32(0), 0, 0, 0, 0, 0, 0
        for p in range(start, end):
            value = data[p]
            total += value
            roots += math.sqrt(value)
            positive += value > 0
            negative += value < 0
            fractional += value != np.floor(value)
            ones += value == 1
            large += value > MAX_LOG
        for p in range(start + np.uint64(1), end):
            unordered += columns[p] <= columns[p - np.uint64(1)]
        record = records[i]
        record.total, record.roots, record.positive, record.negative = total, roots, positive, negative
        record.fractional, record.n_smallest, record.large, record.unordered = fractional, ones, large, unordered


@in_place
def _survey_steps(block: Block, records: np.ndarray, rows: np.ndarray) -> None:
    data = block.data
    for i in rows:
        record, start, end = records[i], np.uint64(block.starts[i]), np.uint64(block.ends[i])
        smallest, second, largest, squares, cubes = math.inf, math.inf, 0.0, 0.0, 0.0
        for p in range(start, end):
            value = np.float64(data[p])
            if 0 < value < second and value != smallest:
                smallest, second = (value, smallest) if value < smallest else (smallest, value)
            largest = value if value > largest else largest
            squares += value * value
            cubes += value * value * value
        n_smallest, n_second, uneven = 0, 0, 0
        for p in range(start, end):
            multiple = data[p] / smallest
            n_smallest += data[p] == smallest
            n_second += data[p] == second
            # Beyond ten million, float32 cannot tell a whole multiple from any other.
            uneven += (math.fabs(multiple - np.floor(multiple + 0.5)) > 0.01 + 3e-7 * multiple) | (multiple > 1e7)
        record.smallest, record.second, record.largest = smallest, second, largest
        record.n_smallest, record.n_second, record.uneven = n_smallest, n_second, uneven
        record.spread = squares * record.positive / (record.total * record.total)
        record.tail = cubes * record.total / (squares * squares)
