"""What kind of values each row holds."""

import numpy as np

from scadroit._kernels.blocks import Block
from scadroit._kernels.jit import kernel

ROW_SURVEY = np.dtype(
    [
        ("total", np.float64),  # NaN or infinite if any value is
        ("positive", np.int32),
        ("negative", np.int32),
        ("fractional", np.int32),
        ("unordered", np.int32),  # entries out of column order, which may hide a repeated column
        # The rest is filled only for rows with fractional values.
        ("smallest", np.float32),
        ("largest", np.float32),
        ("uneven", np.int32),  # values that are no whole multiple of the smallest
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
        total, positive, negative, fractional, unordered = 0.0, 0, 0, 0, 0
        for p in range(len(values)):
            total += values[p]
            positive += values[p] > 0
            negative += values[p] < 0
            fractional += values[p] != np.floor(values[p])
        following = columns[1:]
        for p in range(len(following)):
            unordered += following[p] <= columns[p]
        record = records[i]
        record["total"], record["positive"], record["negative"] = total, positive, negative
        record["fractional"], record["unordered"] = fractional, unordered
        if fractional:
            smallest, largest = np.inf, 0.0
            for value in values:
                if value > 0:
                    smallest, largest = min(smallest, value), max(largest, value)
            uneven = 0
            for p in range(len(values)):
                multiple = values[p] / smallest
                uneven += abs(multiple - np.rint(multiple)) > 0.01
            record["smallest"], record["largest"], record["uneven"] = smallest, largest, uneven
