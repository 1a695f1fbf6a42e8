"""The webhook: a review in, a response out. It only reads the cluster."""
