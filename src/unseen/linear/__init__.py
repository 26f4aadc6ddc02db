"""Linear heads on frozen features, and what turns their scores into decisions. NumPy only."""
