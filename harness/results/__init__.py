"""The output folder: its records, and the rows that they form. No Ray, MLflow or torch."""
