"""Everything that talks to the API server.

The `kubernetes` client gives us kubeconfig, credentials and transport. The rest is ours, because its
typed models are slow and drop unknown fields, its `Watch` neither checks the HTTP status nor lists
again after a 410, its informer fails on custom resources, and its leader election lets a leader run
on after a failed renewal.
"""
