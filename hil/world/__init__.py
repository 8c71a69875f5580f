"""The simulated building and the truth about it."""
