"""Turning a model into one for a new site. `docs/adapting.md` gives the reasoning."""
