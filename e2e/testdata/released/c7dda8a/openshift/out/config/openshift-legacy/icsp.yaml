# For OpenShift before 4.13, in place of idms.yaml and itms.yaml; never apply both kinds.
# The other files of config/openshift/ still apply. This redirects pulls by digest only, and nodes fall back to upstream.
# Credentials for the mirror go in the global pull secret, openshift-config/pull-secret.
apiVersion: operator.openshift.io/v1alpha1
kind: ImageContentSourcePolicy
metadata:
  name: relmirror-ocp-0
  labels:
    app.kubernetes.io/instance: ocp
    app.kubernetes.io/managed-by: relmirror
spec:
  repositoryDigestMirrors:
  - source: quay.io/ocp/art
    mirrors:
    - mirror.test/ocp/art
  - source: quay.io/ocp/release
    mirrors:
    - mirror.test/ocp/release
  - source: registry.test/ops/db
    mirrors:
    - mirror.test/ops/db
  - source: registry.test/ops/db-bundle
    mirrors:
    - mirror.test/ops/db-bundle
  - source: registry.test/ops/db-operand
    mirrors:
    - mirror.test/ops/db-operand
  - source: registry.test/ops/index
    mirrors:
    - mirror.test/ops/index
