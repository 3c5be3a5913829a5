"""Studies all of a process's memory. It uses numpy and scipy, so neither a debugger nor a plain walk imports it."""
