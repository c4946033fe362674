apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: cache
  namespace: flux-system
spec:
  interval: 1h
  url: oci://registry.vendor.example/charts/cache
  ref:
    semver: 1.x
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: cache
  namespace: flux-system
spec:
  interval: 1h
  chartRef: {kind: OCIRepository, name: cache}
  valuesFrom:
    - {kind: ConfigMap, name: cache-values}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cache-values
  namespace: flux-system
data:
  values.yaml: |
    # Our own build, with the search module.
    image: ghcr.io/shop/cache:7.2-search
