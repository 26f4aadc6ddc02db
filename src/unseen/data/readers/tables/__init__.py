"""Data that a table describes: one row for each image."""
