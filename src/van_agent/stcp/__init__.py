"""The bank's client: its command line and its transfer log."""
