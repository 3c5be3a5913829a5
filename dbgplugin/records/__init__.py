"""The report as scripts get it: from a walk, or from JSON. `model.report` defines it."""
