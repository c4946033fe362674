# The mirror's CA. Unless the installer was given it, make the cluster use it:
#   oc patch image.config.openshift.io/cluster --type merge -p '{"spec":{"additionalTrustedCA":{"name":"relmirror-ocp-ca"}}}'
# If additionalTrustedCA names a ConfigMap already, add this one's data to that one instead.
apiVersion: v1
kind: ConfigMap
metadata:
  name: relmirror-ocp-ca
  namespace: openshift-config
  labels:
    app.kubernetes.io/instance: ocp
    app.kubernetes.io/managed-by: relmirror
data:
  mirror.test: |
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
