"""MLflow and the bundle, from stored results alone."""
