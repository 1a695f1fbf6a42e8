"""The webhook: a review in, a response out."""
