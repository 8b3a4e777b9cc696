"""Summaries of labelled cells."""
