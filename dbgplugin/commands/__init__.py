"""Typed options in, text and status out. `table` lists the commands. Nothing here imports a debugger."""
