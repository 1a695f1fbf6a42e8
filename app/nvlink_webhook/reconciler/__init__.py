"""Creates and removes ComputeDomains: a pure plan, and the loop that applies it."""
