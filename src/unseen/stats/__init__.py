"""Scores of predictions, and how far they can be trusted."""
