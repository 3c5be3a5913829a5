"""Pages that need no other file: that of a triage, and that of what holds the memory."""
