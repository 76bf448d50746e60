"""One YAML search space for each tunable model."""
