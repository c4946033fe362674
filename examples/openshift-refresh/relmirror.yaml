# yaml-language-server: $schema=../../docs/relmirror.schema.json
# Follows an OpenShift channel and an operator. Use it with the timer and the service in ../refresh.
formatVersion: 1
to: mirror.example/ocp
name: ocp
releases:
  - channel: stable-4.20
catalogs:
  - catalog: registry.redhat.io/redhat/redhat-operator-index:v4.20
    packages: [lvms-operator]
# Every cluster that pulls from this mirror. Without them, prune deletes a version two weeks after the next one appears.
kubernetes:
  kubeconfig: /etc/relmirror/kubeconfig
  protectClusters: [prod, test]
