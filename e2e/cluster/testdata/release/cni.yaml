apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pod-network
spec:
  selector:
    matchLabels: {app: pod-network}
  template:
    metadata:
      labels: {app: pod-network}
    spec:
      hostNetwork: true
      tolerations:
        - operator: Exists
      initContainers:
        - name: install-cni
          image: quay.io/calico/cni:v3.28.0
          command: [cat, /name]
      containers:
        - name: node
          image: quay.io/calico/node:v3.28.0
