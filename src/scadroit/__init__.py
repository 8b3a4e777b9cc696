"""Cell-type deconvolution of bulk RNA-seq and spatial transcriptomics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scadroit import datasets, get, io, metrics, pl, pp, sim, tl

__all__ = ["datasets", "get", "io", "metrics", "pl", "pp", "sim", "tl"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line answers without importing anndata or numba.
    if name in __all__:
        return import_module(f"scadroit.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("scadroit")
    raise AttributeError(f"module 'scadroit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
