"""The steps of transmission."""
