"""Output for scripts."""
