"""The one walker that every front end shares."""
