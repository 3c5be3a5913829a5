"""What frames and threads hold or wait for: locals and locks."""
