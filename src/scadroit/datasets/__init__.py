"""Small data that ship with the package and need no network."""

from scadroit.datasets._pancreas import pancreas_bulk, pancreas_cells, pancreas_slide
from scadroit.datasets._segmented import pancreas_segmented

__all__ = ["pancreas_bulk", "pancreas_cells", "pancreas_segmented", "pancreas_slide"]
