"""From a name to a model with its loss, its re-ranker and its settings."""
