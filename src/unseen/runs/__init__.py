"""A stored run: its record, its identity, its folder and its card."""
