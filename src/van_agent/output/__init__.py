"""Where events go: the console, JSON, the journal and the heartbeat."""
