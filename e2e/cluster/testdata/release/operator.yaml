apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache-operator
spec:
  selector:
    matchLabels: {app: cache-operator}
  template:
    metadata:
      labels: {app: cache-operator}
    spec:
      hostNetwork: true
      shareProcessNamespace: false
      containers:
        - name: operator
          image: registry.example:5000/shop/cache-operator:1.4.0
          env:
            - name: RELATED_IMAGE_CACHE
              value: ghcr.io/shop/cache:7.2
