"""What the tests share: tools, specimen programs, live JVMs, cores and oracles."""
