"""`jstack-walk doctor`: checks that this machine can debug a JVM. It changes no setting, and leaves no file."""
