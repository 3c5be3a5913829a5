"""Steps from a native frame to its caller."""
