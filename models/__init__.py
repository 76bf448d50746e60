"""The two papers' own methods."""
