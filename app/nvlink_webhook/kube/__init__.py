"""Everything that talks to the API server.

Of the `kubernetes` package we use only the HTTP client. The package reads a kubeconfig differently from kubectl, and
so can reach another cluster or act as another user. Its typed models are slow and drop unknown fields. Its `Watch`
neither checks the HTTP status nor lists again after a 410. Its informer fails on custom resources. Its leader
election lets a leader run on after a failed renewal.
"""
