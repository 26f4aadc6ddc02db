"""The built-in methods. A module's name is its method's, with `_` for `-`."""
