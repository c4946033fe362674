# An operator. The image that it starts is named only in its environment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache-operator
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: cache-operator}
  template:
    metadata:
      labels: {app: cache-operator}
    spec:
      containers:
        - name: operator
          image: registry.example/shop/cache-operator:1.4.0
          env:
            - name: RELATED_IMAGE_CACHE
              value: registry.example/shop/cache:7.2
