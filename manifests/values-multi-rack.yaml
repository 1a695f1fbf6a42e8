# For a cluster with more than one NVLink clique: each gang gets a domain of its own, and goes whole to a clique that
# has room for it. See "Placement" in docs/operations.md.
placement: clique
webhook:
  domainScope: gang
