"""Predict an edge's rating without depending on a sensitive attribute."""
