"""Leaderboard, statistics and the report, from stored results alone."""
