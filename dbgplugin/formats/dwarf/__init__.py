"""DWARF's debug information."""
