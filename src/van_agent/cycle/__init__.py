"""The two cycles, and the steps that they are made of."""
