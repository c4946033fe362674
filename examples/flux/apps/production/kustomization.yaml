resources:
  - ../base
patches:
  - path: metrics.yaml
