"""The records of the public API, and how a walk or a saved report becomes them."""
