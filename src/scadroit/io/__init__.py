"""Read bulk tables and Space Ranger folders."""

from scadroit.io._bulk import read_bulk
from scadroit.io._space_ranger import read_space_ranger

__all__ = ["read_bulk", "read_space_ranger"]
