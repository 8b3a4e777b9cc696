"""Mixtures of known composition, pooled from labelled cells."""

from scadroit.sim._mixtures import pseudobulk, spots

__all__ = ["pseudobulk", "spots"]
