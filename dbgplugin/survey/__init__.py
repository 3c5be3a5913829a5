"""From a process to a report of facts: its threads, its crash and its waits. `diagnose` draws the conclusions."""
