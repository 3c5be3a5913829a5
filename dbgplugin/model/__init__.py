"""The records and protocols that all layers share."""
