"""The built-in ranking metrics, each computed from top lists alone."""
