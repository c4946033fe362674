# Redirects pulls by digest on OpenShift 4.13 and later: oc apply -f config/openshift/
# Credentials for the mirror go in the global pull secret, openshift-config/pull-secret.
apiVersion: config.openshift.io/v1
kind: ImageDigestMirrorSet
metadata:
  name: relmirror-ocp-0
  labels:
    app.kubernetes.io/instance: ocp
    app.kubernetes.io/managed-by: relmirror
spec:
  imageDigestMirrors:
  - source: quay.io/ocp/art
    mirrors:
    - mirror.test/ocp/art
    mirrorSourcePolicy: NeverContactSource
  - source: quay.io/ocp/release
    mirrors:
    - mirror.test/ocp/release
    mirrorSourcePolicy: NeverContactSource
  - source: registry.test/ops/db
    mirrors:
    - mirror.test/ops/db
    mirrorSourcePolicy: NeverContactSource
  - source: registry.test/ops/db-bundle
    mirrors:
    - mirror.test/ops/db-bundle
    mirrorSourcePolicy: NeverContactSource
  - source: registry.test/ops/db-operand
    mirrors:
    - mirror.test/ops/db-operand
    mirrorSourcePolicy: NeverContactSource
  - source: registry.test/ops/index
    mirrors:
    - mirror.test/ops/index
    mirrorSourcePolicy: NeverContactSource
