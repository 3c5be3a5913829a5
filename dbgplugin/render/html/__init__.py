"""The page of a triage."""
