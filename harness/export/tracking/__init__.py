"""MLflow, as a view of the stored results."""
