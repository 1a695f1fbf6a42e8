# Chart values. The issuer must fill in ca.crt, as CA and Vault issuers do.
tls:
  mode: cert-manager
  issuerRef:
    kind: ClusterIssuer
    name: internal-ca
