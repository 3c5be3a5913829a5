"""Options in, text and status out. Nothing here knows a debugger."""
