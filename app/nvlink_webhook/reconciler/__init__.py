"""The controllers that write to the cluster, and the runner that they share."""
