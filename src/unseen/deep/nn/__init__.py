"""Modules for a training loop of the user's own. `unseen.nn` is their public name."""
