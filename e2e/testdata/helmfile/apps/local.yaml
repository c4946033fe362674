environments:
  staging: {}
---
releases:
  - name: local
    chart: ../charts/cache
    set:
      - name: image
        value: quay.io/vendor/cache:nested
