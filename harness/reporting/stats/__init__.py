"""Which differences between rows are real."""
