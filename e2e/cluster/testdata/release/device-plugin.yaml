apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: device-plugin
spec:
  selector:
    matchLabels: {app: device-plugin}
  template:
    metadata:
      labels: {app: device-plugin}
    spec:
      hostNetwork: true
      containers:
        - name: plugin
          image: nfvpe/sriov-device-plugin:v3.2
