"""The papers' analyses of a trained run."""
