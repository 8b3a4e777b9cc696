"""Rows in blocks, from memory, disk or Dask, and the threads that work on them."""
