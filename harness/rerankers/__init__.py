"""The built-in re-rankers, one a file."""
