replicas: 1
image: {repository: quay.io/vendor/storefront, tag: ""}
metrics:
  enabled: false
  image: {repository: quay.io/vendor/exporter, tag: "1.0"}
