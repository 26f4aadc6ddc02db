"""Public base classes for methods. The methods themselves are in `unseen.deep.methods`."""
