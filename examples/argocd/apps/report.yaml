apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: report
  namespace: argocd
spec:
  project: default
  destination: {server: https://kubernetes.default.svc, namespace: shop}
  source:
    repoURL: https://git.example/shop/platform.git
    targetRevision: HEAD
    path: report
    kustomize:
      images:
        - ghcr.io/shop/report:3.1
