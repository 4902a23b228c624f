"""The steps of reception."""
