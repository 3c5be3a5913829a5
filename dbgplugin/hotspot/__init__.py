"""Reads HotSpot's data structures through its VMStructs tables."""
