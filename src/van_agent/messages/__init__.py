"""All Portuguese text, by topic. No decision depends on it."""
