apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: vendor
  namespace: shop
spec:
  interval: 1h
  url: https://charts.vendor.example/stable # the vendor's public charts
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: storefront
  namespace: shop
spec:
  interval: 1h
  chart:
    spec:
      chart: storefront
      version: 2.0.0
      sourceRef: {kind: HelmRepository, name: vendor}
  values:
    replicas: 2 # one for each zone
