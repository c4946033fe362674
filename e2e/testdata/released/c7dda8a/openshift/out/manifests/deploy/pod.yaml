apiVersion: v1
kind: Pod
metadata: {name: backup}
spec:
  containers:
  - {name: etcd, image: 'mirror.test/ocp/art@sha256:31e9429a6477b17352a4a57577334d30effdfcb0b83d88e6e6c0de1a18388279'}
  - {name: debug, image: 'quay.io/up/debug:v1'}
