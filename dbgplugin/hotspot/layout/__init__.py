"""How this JVM lays out its own structures."""
