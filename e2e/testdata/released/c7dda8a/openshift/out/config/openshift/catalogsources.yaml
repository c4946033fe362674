# The mirrored operator catalogs. Turn the upstream ones off:
#   oc patch operatorhub/cluster --type merge -p '{"spec":{"disableAllDefaultSources":true}}'
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata:
  name: index-v4-20
  namespace: openshift-marketplace
  labels:
    app.kubernetes.io/instance: ocp
    app.kubernetes.io/managed-by: relmirror
spec:
  sourceType: grpc
  image: mirror.test/ops/index@sha256:26cc8f1eab05d88844a772fa5e26bff22f76006a3eb7c0f7cddcc00e6b175295
