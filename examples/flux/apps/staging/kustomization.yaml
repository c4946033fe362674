resources:
  - ../base
patches:
  # Staging tries the next version first.
  - target: {kind: HelmRelease, name: storefront}
    patch: |
      - op: replace
        path: /spec/chart/spec/version
        value: 2.1.0
