"""Slides, their images and their coordinates."""
