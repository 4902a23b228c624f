"""The client's directories, and the agent's own beside them."""
