"""One run, from a seed to its metrics. No Ray or MLflow."""
