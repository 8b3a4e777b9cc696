"""Read files."""
