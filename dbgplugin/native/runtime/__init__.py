"""Reads what the C, C++ and Rust runtimes keep: why they ended a process, their locks, and malloc's free lists."""
