"""As near to a Mac as Linux gets: the real macOS JDK, run by a CPU emulator over a small stand-in for the system."""
