"""Mixed Java and native stacks of a HotSpot JVM."""
