"""Networks by name, as encoders with named stages."""
