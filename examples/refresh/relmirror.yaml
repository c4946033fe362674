# yaml-language-server: $schema=../../docs/relmirror.schema.json
formatVersion: 1
to: mirror.example/k8s
name: platform
images:
  - registry.k8s.io/pause:3.10.1
follow:
  - repository: quay.io/calico/node
    range: ">=3.29 <4"
    newest: 3
  - repository: docker.io/library/postgres
    pattern: '(\d+\.\d+)-alpine'
    range: 17.x
    newest: 2
float: [latest]
limitRate: 20MB
# Name the clusters that pull from this mirror, or prune deletes an old image that they still run.
# kubernetes:
#   kubeconfig: /etc/relmirror/kubeconfig
#   protectClusters: [prod, test]
