"""A fake of the bank's STCP client, and a sandbox that runs the agent against it. Neither transmits anything."""
