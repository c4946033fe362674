apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: staging
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - list:
        elements:
          - chart: storefront
            repo: https://charts.vendor.example/stable
            version: 2.1.0
          - chart: cache
            repo: registry.vendor.example/charts
            version: 1.x
  template:
    metadata:
      name: 'staging-{{ .chart }}'
    spec:
      project: default
      destination: {server: https://kubernetes.default.svc, namespace: staging}
      source:
        repoURL: '{{ .repo }}'
        chart: '{{ .chart }}'
        targetRevision: '{{ .version }}'
