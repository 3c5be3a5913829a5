"""What C code holds of Java: references, ids of methods and fields, and native methods."""
