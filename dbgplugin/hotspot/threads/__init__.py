"""The JVM's threads, virtual ones too."""
