"""The data sets that can be asked for by name, and their downloads."""
