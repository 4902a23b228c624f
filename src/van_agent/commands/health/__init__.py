"""`situacao`: one line for each check, with its value, its limit and a hint. It changes nothing."""
