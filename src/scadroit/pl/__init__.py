"""Figures."""

from scadroit.pl._association import association
from scadroit.pl._calls import spatial_calls
from scadroit.pl._composition import composition
from scadroit.pl._cross_validation import cross_validation
from scadroit.pl._fit import fit
from scadroit.pl._jitter import jitter
from scadroit.pl._pie import spatial_pie
from scadroit.pl._reference import reference
from scadroit.pl._scatter import spatial_scatter
from scadroit.pl._support import support
from scadroit.pl._truth import roc, vs_truth
from scadroit.pl._volcano import volcano

__all__ = [
    "association",
    "composition",
    "cross_validation",
    "fit",
    "jitter",
    "reference",
    "roc",
    "spatial_calls",
    "spatial_pie",
    "spatial_scatter",
    "support",
    "volcano",
    "vs_truth",
]
