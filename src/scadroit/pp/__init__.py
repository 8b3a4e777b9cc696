"""Preprocessing: match mixtures to a reference."""

from scadroit.pp._match_genes import match_genes

__all__ = ["match_genes"]
