replicas: 1
image:
  repository: quay.io/acme/web
  tag: ""
