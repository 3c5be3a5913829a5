"""From text to a report of facts, with one package for each kind of input. `diagnose` draws the conclusions."""
