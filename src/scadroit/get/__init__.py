"""Take references and results out of the objects that hold them."""

from scadroit.get._cell_counts import cell_counts
from scadroit.get._proportions import proportions
from scadroit.get._reference import reference
from scadroit.get._residuals import residuals
from scadroit.get._support import support

__all__ = ["cell_counts", "proportions", "reference", "residuals", "support"]
