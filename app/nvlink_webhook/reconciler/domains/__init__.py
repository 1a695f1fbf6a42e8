"""Creates and removes ComputeDomains: a pure plan, and the controller that applies it."""
