# A device plugin. Its images have short names, which mean Docker Hub.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nic-device-plugin
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: nic-device-plugin}
  template:
    metadata:
      labels: {app: nic-device-plugin}
    spec:
      initContainers:
        - name: wait-for-kubelet
          image: busybox:1.36
          command: [sh, -c, "until [ -S /plugins/kubelet.sock ]; do sleep 1; done"]
          volumeMounts:
            - {name: plugins, mountPath: /plugins}
      containers:
        - name: plugin
          image: nfvpe/sriov-device-plugin:v3.2
          volumeMounts:
            - {name: plugins, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - name: plugins
          hostPath: {path: /var/lib/kubelet/device-plugins}
