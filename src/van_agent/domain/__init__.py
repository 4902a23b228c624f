"""Rules and value types. Nothing here does I/O or holds Portuguese prose."""
