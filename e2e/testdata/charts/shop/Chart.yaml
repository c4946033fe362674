apiVersion: v2
name: shop
version: 1.2.3
appVersion: "2.0"
annotations:
  artifacthub.io/images: |
    - {name: plugin, image: quay.io/shop/plugin:1}
dependencies:
- {name: db, version: 1.0.0, alias: store, condition: store.enabled}
