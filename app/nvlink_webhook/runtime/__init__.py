"""What both long-running processes need: logs, tasks, signals, and the health port."""
