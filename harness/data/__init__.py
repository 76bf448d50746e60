"""Readers, named data sets, snapshots, item groups and the generator."""
