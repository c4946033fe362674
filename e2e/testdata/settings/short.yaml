# A name in place of an object, a number or a boolean in place of text, and an empty list.
layout: flat
pin: tag
from: mirror.test/relmirror-releases:shop_1
sources:
charts: [charts/db]
helm: {kubeVersion: 1.30}
releases: [quay.io/ocp/release:4.20.0-multi]
catalogs:
  - registry.test/ops/extras:v4.20
  - catalog: registry.test/ops/index:v4.20
    packages: [db, {name: web, channels: [stable]}]
deep: true
vars: {TAG: 4.10}
limitRate: 1000000
