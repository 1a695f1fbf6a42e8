"""What a Pod gets, as pure functions. The webhook, the reconciler and the reports share them."""
