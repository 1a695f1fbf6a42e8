"""What we know of each workload operator: one module for each, and a registry. No I/O."""
