"""The scheduler, its two executors (Ray Tune, and this process), the Optuna search, and one fit."""
