# Every key, with lists as lists and objects in full.
formatVersion: 1
to: mirror.test/k8s
layout: path
pin: both
name: shop
map:
  - {source: ghcr.io/shop, target: shop}
out: out
allowFallback: true

sources: [deploy]
images: [quay.io/shop/web:1]
charts:
  - chart: oci://ghcr.io/shop/charts/db:2.0.0
    name: orders
    values: [orders.yaml]
    set: [replicas=2]
    kubeVersion: "1.30"
    apiVersions: [shop.example/v1]
    releaseName: orders
    namespace: shop
helm:
  values: [site.yaml]
  set: [tier=gold]
  kubeVersion: "1.31"
  apiVersions: [shop.example/v2]
  releaseName: shop
  namespace: shop
follow:
  - {repository: quay.io/shop/db, range: ">=1.2 <2", pattern: 'v(.*)-slim', newest: 2}
cluster: true
kubernetes: {kubeconfig: kubeconfig, context: lab, namespace: shop, allNamespaces: false}
lock: lock.json

releases:
  - release: quay.io/ocp/release:4.20.0-multi
  - nightly: 4.21.0-0.nightly
  - {channel: stable-4.19, full: true}
  - {channel: stable-4.20, architecture: multi, minVersion: 4.20.0, maxVersion: 4.20.9, shortestPath: true}
updateGraph: https://updates.test/graph
releaseController: https://nightlies.test
signatureStores: [https://store.test]
releaseKeys: [key.gpg]
catalogs:
  - catalog: registry.test/ops/index:v4.20
    name: operators
    tag: small
    skipDependencies: true
    packages:
      - {name: db, minVersion: 1.0.0, maxVersion: 2.0.0}
      - name: web
        defaultChannel: stable
        channels:
          - {name: stable, minVersion: 1.0.0, maxVersion: 2.0.0}
  - {catalog: registry.test/ops/extras:v4.20, full: true}
deep: ["quay.io/shop/*"]

rules:
  - {group: shop.example, kind: Till, path: spec.runs, is: image, tagOnly: true, why: the till starts it}
  - {path: "**.snapshot", is: notImage}
  - {kind: Till, path: spec.plugin, join: "{home}/{name}:{release}", tagSuffixes: [-slim]}
  - {kind: Till, path: spec.driver, join: "{home}/{name}:{release}", needsTagSuffix: true}
vars: {TAG: v1}
exclude: ["*windows*"]
allowedSources: [quay.io/ocp]
substitute:
  - {image: quay.io/up/etcd, component: etcd}
  - {image: quay.io/up/job, with: "registry.test/own/job:v7"}
waive:
  - {code: foreign, image: quay.io/shop/web, file: web.yaml, line: 3, field: "*.image", reason: ours}
allowUnresolved: true

platforms: [linux/amd64]
noAttachments: true
verifyKeys: [cosign.pub]
authFiles: [auth.json]
caFiles: [ca.pem]
certDirs: [certs.d]
plainHTTP: [plain.test:5000]
sourceMirrors: [docker.io=cache.test/hub]
jobs: 4
limitRate: 10MB
overwriteTags: true
float: [latest]
includeSecrets: true
limits: {fileSize: 1GiB, depth: 8, decodedSize: 64MiB, manifestSize: 4MiB}
