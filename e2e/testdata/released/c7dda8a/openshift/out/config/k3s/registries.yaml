# Install as /etc/rancher/k3s/registries.yaml (RKE2: /etc/rancher/rke2/) on every node, and restart it.
# Credentials for the mirror go in this file on the node, under configs."MIRROR".auth.
# Install config/ca.crt as /etc/rancher/relmirror-ca.crt.
# To forbid fallback to upstream, set disable-default-registry-endpoint: true in the node's config.yaml.
mirrors:
  quay.io:
    endpoint:
    - https://mirror.test
  registry.test:
    endpoint:
    - https://mirror.test
configs:
  mirror.test:
    tls:
      ca_file: /etc/rancher/relmirror-ca.crt
