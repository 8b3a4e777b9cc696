"""Bring what an earlier release stored up to today's format, as it is read."""

from typing import Any

import numpy as np


def current_model(record: dict[str, Any]) -> dict[str, Any]:
    """Give a result's `model` in the current format."""
    model = record.get("model", {})
    if record.get("format_version", 1) > 1 or not {"to_rna", "libraries"} <= set(model):
        return model
    # In version 1, each type was one component, and all libraries shared the RNA per cell.
    n_libraries, n_types = len(model["libraries"]), len(model["to_rna"])
    return model | {
        "to_rna": np.tile(model["to_rna"], (n_libraries, 1)),
        "groups": np.arange(n_types),
        "part_factors": np.ones(n_types),
        "component_libraries": np.repeat(np.arange(n_libraries), n_types),
        "to_types": np.tile(np.eye(n_types), (n_libraries, 1)),
        "surcharges": np.zeros(n_libraries * n_types),
        "split_variances": np.zeros((n_libraries, n_types, n_types)),
    }
