"""The ranking and rating tasks: split, training view, loss, evaluator and metrics."""
