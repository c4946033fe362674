# One item in place of each list.
layout: host
pin: digest
map: {source: ghcr.io/shop, target: shop}
sources: deploy
images: quay.io/shop/web:1
charts: {chart: charts/db, values: orders.yaml, set: replicas=2, apiVersions: shop.example/v1}
helm: {values: site.yaml, set: tier=gold, apiVersions: shop.example/v2}
follow: {repository: quay.io/shop/db, range: "*"}
releases: {channel: stable-4.20}
signatureStores: https://store.test
releaseKeys: key.gpg
catalogs:
  catalog: registry.test/ops/index:v4.20
  packages: {name: db, channels: {name: stable}}
deep: "quay.io/shop/*"
rules: {kind: Till, path: spec.driver, tagSuffixes: -slim}
exclude: "*windows*"
allowedSources: quay.io/ocp
substitute: {image: quay.io/up/etcd, component: etcd}
waive: {code: foreign}
platforms: linux/amd64
verifyKeys: cosign.pub
authFiles: auth.json
caFiles: ca.pem
certDirs: certs.d
plainHTTP: plain.test:5000
sourceMirrors: docker.io=cache.test/hub
float: latest
