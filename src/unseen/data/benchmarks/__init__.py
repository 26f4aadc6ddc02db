"""The field's data sets, by name."""
