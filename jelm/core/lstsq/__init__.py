"""Least-squares readouts: grown, ridged, ranked and non-negative."""
