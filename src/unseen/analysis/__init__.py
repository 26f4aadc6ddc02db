"""The public names of the papers' analyses, which are in `unseen.deep.analysis`."""
