"""What is this? The only place that tells a file's kind, opens it and hands it to its reader."""
