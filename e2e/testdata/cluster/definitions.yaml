apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {empty: ""}}
spec: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: caches.acme.test, creationTimestamp: null}
spec:
  group: acme.test
  names: {kind: Cache, plural: caches}
  scope: Namespaced
  preserveUnknownFields: false
  versions:
  - name: v1
    served: true
    storage: true
    deprecated: false
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: []
            properties:
              image: {type: string, nullable: false, description: ""}
              shared: {type: boolean}
              copies: {type: integer, default: 1, minimum: 0}
              ratio: {type: number, maximum: 1.0}
              peers:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [host]
                items: {type: object, required: [host], properties: {host: {type: string}, port: {type: integer, default: 80}}}
status:
  acceptedNames: {kind: "", plural: ""}
  storedVersions: []
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: imagedigestmirrorsets.config.openshift.io
spec:
  group: config.openshift.io
  names: {kind: ImageDigestMirrorSet, plural: imagedigestmirrorsets}
  scope: Cluster
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
