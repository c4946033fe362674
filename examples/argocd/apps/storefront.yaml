apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: storefront
  namespace: argocd
spec:
  project: default
  destination: {server: https://kubernetes.default.svc, namespace: shop}
  sources:
    - repoURL: https://charts.vendor.example/stable # the vendor's public charts
      chart: storefront
      targetRevision: 2.0.0
      helm:
        valueFiles:
          - $values/values/storefront.yaml
        valuesObject:
          replicas: 2 # one for each zone
    - repoURL: https://git.example/shop/platform.git
      targetRevision: HEAD
      ref: values
