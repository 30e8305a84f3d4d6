"""Soft rules: neurons that are products of a few sigmoids, each of one input."""
