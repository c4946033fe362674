environments:
  default:
    values:
      - {staging: {enabled: false}, retired: {enabled: false}}
  staging:
    values:
      - {staging: {enabled: true}, retired: {enabled: false}}
---
bases:
  - base.yaml
helmfiles:
  - apps/*.yaml
releases:
  - name: storefront
    namespace: shop
    chart: vendor/storefront
    version: 2.x
    values:
      - values/storefront.yaml
      - image:
          tag: inline
    set:
      - name: metrics.image.tag
        value: set
  - name: staging
    chart: vendor/storefront
    condition: staging.enabled
  - name: retired
    chart: vendor/storefront
    condition: retired.enabled
    values:
      - image: {tag: retired}
  - name: removed
    chart: vendor/storefront
    installed: false
    values:
      - image: {tag: removed}
