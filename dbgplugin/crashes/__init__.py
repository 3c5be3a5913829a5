"""Triage: what identifies a crash, groups of cores, and their table and page."""
