"""Take references and results out of the objects that hold them."""

from scadroit.get._cell_counts import cell_counts
from scadroit.get._proportions import proportions
from scadroit.get._reference import reference
from scadroit.get._residuals import residuals

__all__ = ["cell_counts", "proportions", "reference", "residuals"]
