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
# Name every cluster that pulls from this mirror. Otherwise prune deletes an OpenShift version two weeks after
# the next one appears, even if a cluster still runs it.
kubernetes:
  kubeconfig: /etc/relmirror/kubeconfig
  protectClusters: [prod, test]
