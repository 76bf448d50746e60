"""A benchmark for fair graph learning."""
