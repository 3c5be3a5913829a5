"""Turns records into text, JSON and HTML."""
