"""Many runs: comparisons, ensembles and the executors that carry them out."""
