"""What `explain`, `status` and `doctor` find out. Nothing here changes a cluster, or prints."""
