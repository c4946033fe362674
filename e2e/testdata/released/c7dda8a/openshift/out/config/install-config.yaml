# Add this to install-config.yaml, and the mirror's credentials to its pullSecret.
# It redirects pulls by digest; apply config/openshift/ once the cluster is up.
# Older installers call the list imageContentSources.
# An installer that does not know sourcePolicy allows fallback. One source cannot have two policies, so on
# such a cluster apply configuration made with --allow-fallback.
additionalTrustBundle: |
  -----BEGIN CERTIFICATE-----
  MIIBeTCCASCgAwIBAgIUGIxp2GtRNNZv4pbpX4xUpzVfkD0wCgYIKoZIzj0EAwIw
  GzEZMBcGA1UEAxMQcmVsbWlycm9yIGxhYiBDQTAeFw0yNjEyMjUxNzU2MjlaFw0y
  NjEyMjcxODU2MjlaMBsxGTAXBgNVBAMTEHJlbG1pcnJvciBsYWIgQ0EwWTATBgcq
  hkjOPQIBBggqhkjOPQMBBwNCAARVw6cKS5+DVQPStoGUh1H0m/jAdFVa+LXzv4Yf
  ObaqqfZMtkCuEPXErSZrPHX5nNo5gUWI9JK3bjJYytg5iuH5o0IwQDAOBgNVHQ8B
  Af8EBAMCAoQwDwYDVR0TAQH/BAUwAwEB/zAdBgNVHQ4EFgQUj+W2nDvDFUno2WNr
  7dWuFP9bPs4wCgYIKoZIzj0EAwIDRwAwRAIgWz3CDlZnc1MVsWT1xTt3Dr95hepl
  GFqIWBWBfCkn798CIF9X2zFVk8K3Ec27TNZ6FIbdx7NtnyXXrEjMAxH4TIMc
  -----END CERTIFICATE-----
imageDigestSources:
- source: quay.io/ocp/art
  mirrors:
  - mirror.test/ocp/art
  sourcePolicy: NeverContactSource
- source: quay.io/ocp/release
  mirrors:
  - mirror.test/ocp/release
  sourcePolicy: NeverContactSource
- source: registry.test/ops/db
  mirrors:
  - mirror.test/ops/db
  sourcePolicy: NeverContactSource
- source: registry.test/ops/db-bundle
  mirrors:
  - mirror.test/ops/db-bundle
  sourcePolicy: NeverContactSource
- source: registry.test/ops/db-operand
  mirrors:
  - mirror.test/ops/db-operand
  sourcePolicy: NeverContactSource
- source: registry.test/ops/index
  mirrors:
  - mirror.test/ops/index
  sourcePolicy: NeverContactSource
