"""Mixtures of known composition."""
