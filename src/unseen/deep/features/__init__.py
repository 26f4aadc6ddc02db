"""Frozen passes over images: their engines and their cache."""
