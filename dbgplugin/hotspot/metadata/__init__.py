"""Classes, methods and fields."""
