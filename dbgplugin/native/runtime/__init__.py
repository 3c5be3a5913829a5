"""What the C, C++ and Rust runtimes keep of why they ended a process."""
