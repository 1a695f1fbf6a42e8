"""What `make test-nodes` sets up before pytest starts: programs, images and namespaces."""
