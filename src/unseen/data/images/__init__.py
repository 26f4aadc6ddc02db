"""Decoding, hashing and caching pictures."""
