"""Rank items for users, and measure who gets the exposure."""
