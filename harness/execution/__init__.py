"""Ray Tune, the Optuna searcher, the result store and MLflow."""
