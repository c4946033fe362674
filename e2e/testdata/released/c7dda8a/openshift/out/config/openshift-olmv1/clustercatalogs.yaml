# The mirrored operator catalogs, for clusters that have OLM v1.
apiVersion: olm.operatorframework.io/v1
kind: ClusterCatalog
metadata:
  name: index-v4-20
  labels:
    app.kubernetes.io/instance: ocp
    app.kubernetes.io/managed-by: relmirror
spec:
  source:
    type: Image
    image:
      ref: mirror.test/ops/index@sha256:26cc8f1eab05d88844a772fa5e26bff22f76006a3eb7c0f7cddcc00e6b175295
