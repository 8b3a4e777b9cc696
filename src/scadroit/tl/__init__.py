"""Tools: build a reference, deconvolve mixtures with it, compare methods, and test for associations."""

from scadroit._core.model import NotApplicableError
from scadroit.tl._associate import associate
from scadroit.tl._cross_validate import cross_validate
from scadroit.tl._deconvolve import deconvolve
from scadroit.tl._reference import adroit_reference

__all__ = ["NotApplicableError", "adroit_reference", "associate", "cross_validate", "deconvolve"]
