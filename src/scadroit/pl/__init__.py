"""Figures."""

from scadroit.pl._composition import composition
from scadroit.pl._pie import spatial_pie
from scadroit.pl._scatter import spatial_scatter

__all__ = ["composition", "spatial_pie", "spatial_scatter"]
