"""The layout of Java frames, one file per CPU."""
