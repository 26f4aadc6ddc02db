"""What a learner is, whether a head or a gradient method: its name, options and settings."""
