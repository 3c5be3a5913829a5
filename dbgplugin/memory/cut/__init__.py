"""Reads what is left of a core whose end is cut off, and with it the variables that lead to all of the JVM."""
