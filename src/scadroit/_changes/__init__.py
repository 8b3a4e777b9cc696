"""Tests of the genes that change within a cell type."""
