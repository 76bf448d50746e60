"""Baselines and reference rows, one file a method."""
