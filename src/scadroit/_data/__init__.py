"""The one layer that reads and writes AnnData, MuData and SpatialData."""
