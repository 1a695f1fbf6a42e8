"""Who holds which GPUs and channels, and which nodes a Pod may use. No I/O."""
