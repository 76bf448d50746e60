"""Tuned code behind small interfaces."""
