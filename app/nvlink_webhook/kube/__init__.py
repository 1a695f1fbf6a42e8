"""Everything that talks to the API server.

We use the `kubernetes` client only for kubeconfig, credentials and transport. Its typed models are slow and drop
unknown fields. Its `Watch` neither checks the HTTP status nor lists again after a 410. Its informer fails on custom
resources. Its leader election lets a leader run on after a failed renewal.
"""
