"""Losses as functions over tensors. `unseen.losses` is their public name."""
