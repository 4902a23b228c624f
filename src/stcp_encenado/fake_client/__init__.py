"""A fake of the STCP client: the same command line, directories and transfer log, with no network."""
