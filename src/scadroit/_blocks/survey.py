"""What kind of values each row holds."""

import numpy as np

from scadroit._blocks.block import Block
from scadroit._blocks.jit import kernel

ROW_SURVEY = np.dtype(
    [
        ("total", np.float64),  # NaN or infinite if any value is
        ("positive", np.int32),
        ("negative", np.int32),
        ("fractional", np.int32),
        ("unordered", np.int32),  # entries out of column order, which may hide a repeated column
        ("roots", np.float32),  # sum of the square roots; NaN if a value is negative
        # The rest is filled only for rows that may be no plain counts: those with fractions, or without a 1.
        ("smallest", np.float32),
        ("second", np.float32),  # the next larger value; infinite if all are the same
        ("largest", np.float32),
        ("uneven", np.int32),  # values that are no whole multiple of the smallest
        ("spread", np.float32),  # mean square of the positive values over their squared mean
        ("tail", np.float32),  # the same with each value weighted by its size, which ignores the small ones
    ]
)


def survey_rows(block: Block) -> np.ndarray:
    """Give one `ROW_SURVEY` record per row."""
    records = np.zeros(len(block.starts), ROW_SURVEY)
    _survey(block, records)
    return records


@kernel
def _survey(block: Block, records: np.ndarray) -> None:
    for i in range(len(records)):
        values, columns = block.data[block.starts[i] : block.ends[i]], block.indices[block.starts[i] : block.ends[i]]
        total, positive, negative, fractional, ones, unordered = 0.0, 0, 0, 0, 0, 0
        roots = np.float32(0)
        for p in range(len(values)):
            total += values[p]
            positive += values[p] > 0
            negative += values[p] < 0
            fractional += values[p] != np.floor(values[p])
            ones += values[p] == 1
            roots += np.sqrt(values[p])
        following = columns[1:]
        for p in range(len(following)):
            unordered += following[p] <= columns[p]
        record = records[i]
        record["total"], record["positive"], record["negative"] = total, positive, negative
        record["fractional"], record["unordered"], record["roots"] = fractional, unordered, roots
        if fractional or (positive and not ones):
            smallest, largest, squares, cubes = np.inf, 0.0, 0.0, 0.0
            for p in range(len(values)):
                value = np.float64(values[p])
                smallest, largest = min(smallest, value if value > 0 else np.inf), max(largest, value)
                squares += value * value
                cubes += value * value * value
            second, uneven = np.inf, 0
            for p in range(len(values)):
                multiple = values[p] / smallest
                second = min(second, np.float64(values[p]) if multiple > 1.00001 else np.inf)
                # Beyond ten million, float32 cannot tell a whole multiple from any other.
                uneven += (abs(multiple - np.rint(multiple)) > 0.01 + 3e-7 * multiple) | (multiple > 1e7)
            record["smallest"], record["second"], record["largest"] = smallest, second, largest
            record["uneven"] = uneven
            record["spread"], record["tail"] = squares * positive / total**2, cubes * total / squares**2
