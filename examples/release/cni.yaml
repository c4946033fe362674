# The pod network. An init container installs the CNI binaries on each node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pod-network
  namespace: kube-system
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
          volumeMounts:
            - {name: cni-bin, mountPath: /host/opt/cni/bin}
      containers:
        - name: node
          image: "quay.io/calico/node:v3.28.0" # keep in step with install-cni
          securityContext:
            privileged: true
      volumes:
        - name: cni-bin
          hostPath: {path: /opt/cni/bin}
