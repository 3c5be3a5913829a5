"""Mach-O files and images."""
