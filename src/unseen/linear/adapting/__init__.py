"""Fitting a model to a new site, on arrays. `docs/adapting.md` gives the mathematics."""
