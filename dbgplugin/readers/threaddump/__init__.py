"""Reads thread dumps, in each of the forms in which a JVM or its tools write one."""
