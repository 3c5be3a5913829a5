"""Code that the JVM has generated."""
