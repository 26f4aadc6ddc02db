"""One file for each family of backbone."""
