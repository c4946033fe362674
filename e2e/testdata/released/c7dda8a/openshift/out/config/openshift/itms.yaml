# Redirects pulls by tag. Applying a change to it drains the nodes in turn.
apiVersion: config.openshift.io/v1
kind: ImageTagMirrorSet
metadata:
  name: relmirror-ocp-0
  labels:
    app.kubernetes.io/instance: ocp
    app.kubernetes.io/managed-by: relmirror
spec:
  imageTagMirrors:
  - source: quay.io/ocp/release
    mirrors:
    - mirror.test/ocp/release
    mirrorSourcePolicy: NeverContactSource
  - source: registry.test/ops/db-operand
    mirrors:
    - mirror.test/ops/db-operand
    mirrorSourcePolicy: NeverContactSource
  - source: registry.test/ops/index
    mirrors:
    - mirror.test/ops/index
    mirrorSourcePolicy: NeverContactSource
