"""Tests against real JVMs, debuggers and cores; docs/development.md says how to run and add to them."""
