"""The default method: candidates, and the trials that choose among them."""
