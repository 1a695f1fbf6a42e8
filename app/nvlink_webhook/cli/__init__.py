"""The `nvlink-webhook` command: one file a subcommand."""
