"""ELF files and images."""
