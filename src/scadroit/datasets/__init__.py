"""Small data that ship with the package and need no network."""

from scadroit.datasets._pancreas import pancreas_bulk, pancreas_cells, pancreas_slide

__all__ = ["pancreas_bulk", "pancreas_cells", "pancreas_slide"]
