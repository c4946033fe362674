formatVersion: 1
to: mirror.example/k8s
layout: host
pin: tag
name: shop
out: out
sources: [deploy]
images:
  - busybox:1.37
charts:
  - oci://ghcr.io/acme/charts/web:1.2.0
  - chart: https://charts.example/db:2.0.0
    name: orders
    values: [orders.yaml]
    set: [metrics.enabled=true]
    kubeVersion: 1.30
    apiVersions: [monitoring.coreos.com/v1]
    releaseName: orders
    namespace: shop
map:
  - {source: ghcr.io/acme/, target: mirror.example/k8s/acme}
vars: {TAG: 4.10}
exclude: ["*windows*"]
waive:
  - {code: unresolved, file: job.yaml, line: 12, reason: set by the pipeline}
platforms: [linux/amd64]
noAttachments: true
allowUnresolved: false
allowFallback: false
authFiles: [pull-secret.json]
caFiles: [ca.pem]
certDirs: [certs.d]
plainHTTP: [lab.example:5000]
sourceMirrors: [docker.io=cache.example/hub]
verifyKeys: [cosign.pub]
overwriteTags: false
jobs: 4
limitRate: 10MB/s
limits: {fileSize: 1GiB, depth: 8, decodedSize: 64MiB, manifestSize: 4MiB}
