"""Code that is not the JVM's to describe."""
