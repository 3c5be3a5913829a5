"""Follows machine instructions to learn what they do to the stack, where no table says."""
