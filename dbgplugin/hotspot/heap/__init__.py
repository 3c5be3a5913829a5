"""Java objects."""
