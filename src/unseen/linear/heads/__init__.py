"""Closed-form heads on frozen features, one to a file."""
