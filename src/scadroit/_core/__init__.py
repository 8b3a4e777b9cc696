"""What every method builds on: the reference, rows in blocks, and the fitted model. Arrays only."""
