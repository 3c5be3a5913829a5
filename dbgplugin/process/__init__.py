"""Modules as they are loaded: finding their files, symbols and lines."""
