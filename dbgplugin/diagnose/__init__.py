"""From a report to its cause, blame and findings."""
