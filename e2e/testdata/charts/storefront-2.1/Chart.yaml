apiVersion: v2
name: storefront
version: 2.1.0
appVersion: "2.1"
