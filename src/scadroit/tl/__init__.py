"""Tools: build a reference, and deconvolve mixtures with it."""

from scadroit.tl._deconvolve import deconvolve
from scadroit.tl._reference import adroit_reference

__all__ = ["adroit_reference", "deconvolve"]
