"""One descriptor per CPU and operating system."""
