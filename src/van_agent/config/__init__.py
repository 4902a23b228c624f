"""Settings, from the environment and the config file."""
