"""The public functions, of which each command is a thin call."""
