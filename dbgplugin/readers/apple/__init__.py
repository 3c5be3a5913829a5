"""Reads the crash reports that macOS writes."""
