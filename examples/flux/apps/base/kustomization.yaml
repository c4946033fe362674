resources:
  - storefront.yaml
  - report.yaml
