
# The images that operators start. Each rule was checked against the project's source, in the file that its comment names.
# A tag that no table has is reported, and sync then looks for it in the operator's image.

# Networks

# Calico: tigera/operator, pkg/components and config/calico_versions.yml. Calico Enterprise has other images.
- &calico
  group: operator.tigera.io
  kind: Installation
  path: spec
  operator: "*/tigera/operator"
  starts: "{registry|$table.registry|'quay.io/'}/{imagePath|'calico'}/{imagePrefix|''}{$component}:{$table.calico|$var.calicoVersion}"
  components: [node, typha, kube-controllers]
  unless: [variant=*Enterprise]
  list: the images in calico.yaml of the same release
  why: Calico's operator starts it, and each version of the operator installs one version of Calico
  tables:
    registry: {v1.2*: docker.io/, v1.3*: docker.io/, v1.38.*: quay.io/, v1.39.*: quay.io/, v1.38.0: docker.io/, v1.38.1: docker.io/,
      v1.38.2: docker.io/, v1.38.3: docker.io/, v1.38.4: docker.io/, v1.38.5: docker.io/, v1.38.6: docker.io/}
    calico: {
      v1.34.0: v3.28.0, v1.34.1: v3.28.0, v1.34.2: v3.28.0, v1.34.3: v3.28.1, v1.34.4: v3.28.1, v1.34.5: v3.28.2,
      v1.34.6: v3.28.2, v1.34.7: v3.28.2, v1.34.8: v3.28.3, v1.34.9: v3.28.3, v1.34.10: v3.28.4, v1.34.11: v3.28.4,
      v1.34.12: v3.28.4, v1.34.13: v3.28.5, v1.34.14: v3.28.5, v1.36.0: v3.29.0, v1.36.1: v3.29.0, v1.36.2: v3.29.1,
      v1.36.3: v3.29.1, v1.36.4: v3.29.1, v1.36.5: v3.29.2, v1.36.6: v3.29.2, v1.36.7: v3.29.3, v1.36.8: v3.29.3,
      v1.36.9: v3.29.4, v1.36.10: v3.29.4, v1.36.11: v3.29.4, v1.36.12: v3.29.5, v1.36.13: v3.29.5, v1.36.14: v3.29.6,
      v1.36.15: v3.29.6, v1.36.16: v3.29.7, v1.38.0: v3.30.0, v1.38.1: v3.30.1, v1.38.2: v3.30.1, v1.38.3: v3.30.2,
      v1.38.4: v3.30.2, v1.38.5: v3.30.2, v1.38.6: v3.30.3, v1.38.7: v3.30.4, v1.38.8: v3.30.4, v1.38.9: v3.30.5,
      v1.38.10: v3.30.5, v1.38.11: v3.30.6, v1.38.12: v3.30.6, v1.38.13: v3.30.7, v1.38.14: v3.30.7, v1.38.15: v3.30.7,
      v1.38.16: v3.30.7, v1.40.0: v3.31.0, v1.40.1: v3.31.1, v1.40.2: v3.31.2, v1.40.3: v3.31.3, v1.40.4: v3.31.3,
      v1.40.5: v3.31.3, v1.40.6: v3.31.3, v1.40.7: v3.31.4, v1.40.8: v3.31.5, v1.40.9: v3.31.5, v1.40.10: v3.31.5,
      v1.40.11: v3.31.5, v1.40.12: v3.31.5, v1.40.13: v3.31.6, v1.40.14: v3.31.6, v1.40.15: v3.31.7, v1.42.0: v3.32.0,
      v1.42.1: v3.32.0, v1.42.2: v3.32.0, v1.42.3: v3.32.1, v1.42.4: v3.32.1}
- {<<: *calico, components: [cni], unless: [variant=*Enterprise, cni.type=GKE|AmazonVPC|AzureVNET]}
- {<<: *calico, components: [pod2daemon-flexvol], unless: [variant=*Enterprise, flexVolumePath=None]}
- {<<: *calico, components: [csi, node-driver-registrar], unless: [variant=*Enterprise, kubeletVolumePluginPath=None]}
- {<<: *calico, components: [key-cert-provisioner], when: [certificateManagement]}
- {<<: *calico, components: [node-windows, cni-windows], when: [calicoNetwork.windowsDataplane=HNS]}
- {group: operator.tigera.io, kind: Installation, path: spec, starts: unknown, when: [variant=*Enterprise], why: relmirror has no rule for the images of Calico Enterprise}
- {group: operator.tigera.io, kind: Installation, path: spec, starts: unknown, when: [fipsMode=Enabled], why: in FIPS mode the operator adds -fips to most tags}
- &calicoAddOn
  <<: *calico
  kind: APIServer
  starts: "{$Installation.spec.registry|$table.registry|'quay.io/'}/{$Installation.spec.imagePath|'calico'}/\
    {$Installation.spec.imagePrefix|''}{$component}:{$table.calico|$var.calicoVersion}"
  components: [apiserver]
  unless: [$Installation.spec.variant=*Enterprise]
- {<<: *calicoAddOn, kind: Goldmane, components: [goldmane]}
- {<<: *calicoAddOn, kind: Whisker, components: [whisker, whisker-backend]}
- {<<: *calicoAddOn, kind: GatewayAPI, components: [envoy-gateway, envoy-proxy, envoy-ratelimit]}
- {<<: *calicoAddOn, kind: Istio, components: [istio-pilot, istio-install-cni, istio-ztunnel, istio-proxyv2]}
- {group: operator.tigera.io, kind: ImageSet, path: spec.images, is: notImage, why: the operator looks its components up by these names}
- {group: operator.tigera.io, kind: ImageSet, path: spec.images, starts: "{$Installation.spec.registry|'quay.io/'}/{image}@{digest}"}
- {group: projectcalico.org, path: spec, starts: nothing}
- {group: crd.projectcalico.org, path: spec, starts: nothing}

# Devices

# Intel's device plugins: pkg/apis/deviceplugin. An init container runs only if the resource names its image.
- {group: deviceplugin.intel.com, path: spec, starts: unknown, imageField: image}

# AMD's GPU operator: internal/plugin, nodelabeller and metricsexporter.
- &amd
  group: amd.com
  kind: DeviceConfig
  path: spec
  starts: docker.io/library/busybox:1.36
  imageField: commonConfig.initContainerImage
  why: AMD's GPU operator starts it when the resource names no image
- &amdPlugin
  <<: *amd
  path: spec.devicePlugin
  starts: docker.io/rocm/k8s-device-plugin:latest
  imageField: devicePluginImage
  unless: [enableDevicePlugin=false]
- {<<: *amdPlugin, starts: "docker.io/rocm/k8s-device-plugin:labeller-latest", imageField: nodeLabellerImage, unless: [enableNodeLabeller=false]}
- {<<: *amd, starts: "docker.io/rocm/device-metrics-exporter:{$unknown}", imageField: metricsExporter.image, when: [metricsExporter.enable]}
- {<<: *amd, starts: "docker.io/rocm/test-runner:{$unknown}", imageField: testRunner.image, when: [testRunner.enable]}
- {<<: *amd, starts: "docker.io/rocm/device-config-manager:{$unknown}", imageField: configManager.image, when: [configManager.enable]}

# Storage

# MinIO: pkg/apis/minio.min.io/v2/constants.go and pkg/resources/statefulsets/minio-sidecar.go.
- &minio
  group: minio.min.io
  kind: Tenant
  path: spec
  operator: "*minio/operator"
  starts: "quay.io/minio/operator-sidecar:{$table.sidecar}"
  unless: [$setting.OPERATOR_SIDECAR_IMAGE]
  why: MinIO's operator adds it to each of the tenant's pods
  tables:
    sidecar: {v6.0.4: v6.0.2, v7.0.0: v7.0.0, v7.0.1: v7.0.1, v7.1.0: v7.0.1, v7.1.1: v7.0.1}
- {<<: *minio, starts: "docker.io/minio/minio:{$unknown}", imageField: image, unless: [$setting.TENANT_MINIO_IMAGE]}
- {<<: *minio, path: spec.kes, starts: "docker.io/minio/kes:{$unknown}", imageField: image, unless: [$setting.TENANT_KES_IMAGE]}

# Trident: config/config.go. Under imageRegistry the sidecars lose their path, so the field is read as another object's, and stays.
- &trident
  group: trident.netapp.io
  kind: TridentOrchestrator
  path: spec
  starts: "{$TridentOrchestrator.spec.imageRegistry|'registry.k8s.io/sig-storage'}/{$component}:{$unknown}"
  components: [csi-provisioner, csi-attacher, csi-resizer, csi-snapshotter, csi-node-driver-registrar]
  list: tridentctl images
- <<: *trident
  starts: "{$TridentOrchestrator.spec.imageRegistry|'docker.io/netapp'}/{$component}:{$unknown}"
  components: [trident]
  imageField: tridentImage
- <<: *trident
  starts: "{$TridentOrchestrator.spec.imageRegistry|'docker.io/netapp'}/{$component}:{$unknown}"
  components: [trident-autosupport]
  imageField: autosupportImage
  unless: [excludeAutosupport]
- {<<: *trident, components: [livenessprobe], when: [windows]}

# Monitoring

# The Prometheus operator: pkg/operator/defaults.go and image.go. The scanner joins a baseImage by itself.
- &prometheus
  group: monitoring.coreos.com
  kind: Prometheus
  path: spec
  operator: "*/prometheus-operator"
  imageField: image
  starts: "{$setting.prometheus-default-base-image|'quay.io/prometheus/prometheus'}:v{version|$table.default}"
  unless: [baseImage, tag, sha]
  why: the Prometheus operator starts it, in the version that the resource sets, or else in the operator's default version
  tables:
    default: {
      v0.80.0: v3.1.0, v0.80.1: v3.1.0, v0.81.0: v3.2.1, v0.82.0: v3.2.1, v0.82.1: v3.2.1, v0.82.2: v3.2.1, v0.83.0: v3.4.0,
      v0.84.0: v3.4.2, v0.84.1: v3.4.2, v0.85.0: v3.5.0, v0.86.0: v3.6.0, v0.86.1: v3.6.0, v0.86.2: v3.6.0, v0.87.0: v3.7.3,
      v0.87.1: v3.7.3, v0.88.0: v3.9.1, v0.88.1: v3.9.1, v0.89.0: v3.9.1, v0.90.0: v3.10.0, v0.90.1: v3.10.0, v0.91.0: v3.11.3,
      v0.92.0: v3.12.0, v0.92.1: v3.12.0, v0.93.0: v3.13.1}
- {<<: *prometheus, starts: "{$setting.prometheus-default-base-image|'quay.io/prometheus/prometheus'}:{tag}", when: [tag], unless: [baseImage, sha]}
- {<<: *prometheus, kind: PrometheusAgent}
- <<: *prometheus
  kind: Alertmanager
  unless: [baseImage, sha]
  starts: "{$setting.alertmanager-default-base-image|'quay.io/prometheus/alertmanager'}:{tag|version|$table.default}"
  tables:
    default: {
      v0.80.0: v0.28.0, v0.80.1: v0.28.0, v0.81.0: v0.28.0, v0.82.0: v0.28.1, v0.82.1: v0.28.1, v0.82.2: v0.28.1,
      v0.83.0: v0.28.1, v0.84.0: v0.28.1, v0.84.1: v0.28.1, v0.85.0: v0.28.1, v0.86.0: v0.28.1, v0.86.1: v0.28.1,
      v0.86.2: v0.28.1, v0.87.0: v0.29.0, v0.87.1: v0.29.0, v0.88.0: v0.30.0, v0.88.1: v0.30.0, v0.89.0: v0.31.0,
      v0.90.0: v0.31.1, v0.90.1: v0.31.1, v0.91.0: v0.32.1, v0.92.0: v0.33.0, v0.92.1: v0.33.0, v0.93.0: v0.33.1}
- &thanos
  <<: *prometheus
  path: spec.thanos
  unless: [baseImage, sha]
  starts: "{$setting.thanos-default-base-image|'quay.io/thanos/thanos'}:{tag|version|$table.default}"
  tables:
    default: {
      v0.80.0: v0.37.2, v0.80.1: v0.37.2, v0.81.0: v0.37.2, v0.82.0: v0.38.0, v0.82.1: v0.38.0, v0.82.2: v0.38.0,
      v0.83.0: v0.38.0, v0.84.0: v0.39.1, v0.84.1: v0.39.1, v0.85.0: v0.39.2, v0.86.0: v0.39.2, v0.86.1: v0.39.2,
      v0.86.2: v0.39.2, v0.87.0: v0.39.2, v0.87.1: v0.39.2, v0.88.0: v0.40.1, v0.88.1: v0.40.1, v0.89.0: v0.40.1,
      v0.90.0: v0.41.0, v0.90.1: v0.41.0, v0.91.0: v0.41.0, v0.92.0: v0.41.0, v0.92.1: v0.41.0, v0.93.0: v0.42.2}
- {<<: *thanos, kind: ThanosRuler, path: spec}
- &bySHA {group: monitoring.coreos.com, kind: Prometheus, path: spec, imageField: image, starts: unknown, when: [sha], unless: [baseImage]}
- {<<: *bySHA, path: spec.thanos}
- {<<: *bySHA, kind: Alertmanager}
- {group: monitoring.coreos.com, path: spec, starts: nothing}

# Grafana: grafana-operator, controllers/config and getGrafanaImage. The field version also takes a whole image.
- &grafana
  group: grafana.integreatly.org
  kind: Grafana
  path: spec
  operator: "*/grafana-operator"
  starts: "docker.io/grafana/grafana:{$table.default}"
  imageField: version
  unless: [external, deployment.spec.template.spec.containers.image, $setting.RELATED_IMAGE_GRAFANA=*@*]
  why: Grafana's operator starts it, in the version that the resource sets, or else in the operator's default version
  tables:
    default: {
      v5.16.0: 11.3.0, v5.17.0: 11.3.0, v5.17.1: 11.3.0, v5.18.0: 11.3.0, v5.19.0: 12.1.0, v5.19.1: 12.1.0, v5.19.2: 12.1.0,
      v5.19.3: 12.1.0, v5.19.4: 12.1.0, v5.20.0: 12.1.0, v5.21.0: 12.3.0, v5.21.1: 12.3.0, v5.21.2: 12.3.0, v5.21.3: 12.3.0,
      v5.21.4: 12.3.0, v5.22.0: 12.3.3, v5.22.1: 12.4.1, v5.22.2: 12.4.1, v5.23.0: 13.0.1, v5.24.0: 13.0.1}
- {<<: *grafana, starts: "docker.io/grafana/grafana:{version}", imageField: "", when: [version], unless: [external, "version=*:*|*/*|*@*"]}
- {group: grafana.integreatly.org, kind: Grafana, path: spec.version, tagOnly: true}
- {group: grafana.integreatly.org, path: spec, starts: nothing}

# VictoriaMetrics: operator, internal/config/config.go. A registry in VM_CONTAINERREGISTRY goes before every repository.
- &victoria
  group: operator.victoriametrics.com
  kind: VMSingle
  path: spec
  operator: "*victoriametrics/operator"
  starts: "{$setting.VM_CONTAINERREGISTRY|'docker.io'}/victoriametrics/{$component}:{image.tag|$setting.VM_METRICS_VERSION}"
  components: [victoria-metrics]
  unless: [image.repository]
  why: the operator of VictoriaMetrics starts it
- {<<: *victoria, kind: VMAgent, components: [vmagent]}
- {<<: *victoria, kind: VMAlert, components: [vmalert]}
- {<<: *victoria, kind: VMAuth, components: [vmauth]}
- <<: *victoria
  kind: VMAlertmanager
  starts: "{$setting.VM_CONTAINERREGISTRY|'docker.io'}/prom/{$component}:{image.tag|$setting.VM_VMALERTMANAGER_ALERTMANAGERVERSION}"
  components: [alertmanager]
- &victoriaReloader
  group: operator.victoriametrics.com
  kind: VMAgent
  path: spec
  operator: "*victoriametrics/operator"
  starts: "{$setting.VM_CONTAINERREGISTRY|'docker.io'}/victoriametrics/operator:{$table.reloader}{$operator.tag}"
  unless: [configReloaderImage, configReloaderImageTag, $setting.VM_CONFIG_RELOADER_IMAGE, $setting.VM_CUSTOMCONFIGRELOADERIMAGE]
  why: the operator of VictoriaMetrics adds it to the pods, as a sidecar that reloads their configuration
  tables:
    reloader: {v0.67.*: config-reloader-, v0.68.*: config-reloader-, v0.69.*: config-reloader-, v0.7*: config-reloader-}
- {<<: *victoriaReloader, kind: VMAlert}
- {<<: *victoriaReloader, kind: VMAuth}
- {<<: *victoriaReloader, kind: VMAlertmanager}
- &victoriaCluster
  <<: *victoria
  kind: VMCluster
  path: spec.vmstorage
  starts: "{$setting.VM_CONTAINERREGISTRY|'docker.io'}/victoriametrics/{$component}:{image.tag|$.spec.clusterVersion}"
  components: [vmstorage]
- {<<: *victoriaCluster, path: spec.vmselect, components: [vmselect]}
- {<<: *victoriaCluster, path: spec.vminsert, components: [vminsert]}

# OpenTelemetry: opentelemetry-operator, internal/config and versions.txt. The table has the releases whose collector has another version.
- &otel
  group: opentelemetry.io
  kind: OpenTelemetryCollector
  path: spec
  operator: "*/opentelemetry-operator"
  imageField: image
  starts: "ghcr.io/open-telemetry/opentelemetry-collector-releases/opentelemetry-collector:{$table.collector|$operator.version}"
  unless: [$setting.collector-image, $setting.RELATED_IMAGE_COLLECTOR]
  why: OpenTelemetry's operator starts it, and each version of the operator has its own default version of it
  tables:
    collector: {0.102.0: 0.102.1, 0.103.0: 0.103.1, 0.106.0: 0.106.1, 0.114.1: 0.114.0, 0.115.0: 0.115.1, 0.116.0: 0.116.1, 0.122.0: 0.122.1,
      0.123.0: 0.123.1, 0.124.0: 0.124.1, 0.131.0: 0.131.1, 0.134.0: 0.134.1, 0.150.0: 0.150.1, 0.152.0: 0.152.1}
- &allocator
  <<: *otel
  kind: TargetAllocator
  starts: "ghcr.io/open-telemetry/opentelemetry-operator/target-allocator:{$operator.version}"
  unless: [$setting.target-allocator-image, $setting.RELATED_IMAGE_TARGET_ALLOCATOR]
- {<<: *allocator, kind: OpenTelemetryCollector, path: spec.targetAllocator, when: [enabled]}
- <<: *otel
  kind: OpAMPBridge
  starts: "ghcr.io/open-telemetry/opentelemetry-operator/operator-opamp-bridge:{$operator.version}"
  unless: [$setting.operator-opamp-bridge-image, $setting.RELATED_IMAGE_OPERATOR_OPAMP_BRIDGE]
- {group: opentelemetry.io, kind: Instrumentation, path: spec, starts: unknown, why: "the operator adds an agent to your pods, from a separate image for each programming language"}

# Databases and search

# CloudNativePG: pkg/versions/versions.go and internal/configuration.
- group: postgresql.cnpg.io
  kind: Cluster
  path: spec
  operator: "*/cloudnative-pg/cloudnative-pg"
  imageField: imageName
  starts: "ghcr.io/cloudnative-pg/postgresql:{$table.default}"
  unless: [imageCatalogRef, $setting.POSTGRES_IMAGE_NAME]
  why: this version of CloudNativePG starts it when the resource names no image
  tables:
    default: {
      1.25.0: "17.2", 1.25.1: "17.4", 1.25.2: "17.5", 1.25.3: "17.5", 1.25.4: "18.0-system-trixie", 1.26.0: "17.5",
      1.26.1: "17.5", 1.26.2: "18.0-system-trixie", 1.26.3: "18.1-system-trixie", 1.27.0: "17.5", 1.27.1: "18.0-system-trixie",
      1.27.2: "18.1-system-trixie", 1.27.3: "18.1-system-trixie", 1.27.4: "18.3-system-trixie", 1.28.0: "18.1-system-trixie",
      1.28.1: "18.1-system-trixie", 1.28.2: "18.3-system-trixie", 1.28.3: "18.3-system-trixie", 1.28.4: "18.4-system-trixie",
      1.29.0: "18.3-system-trixie", 1.29.1: "18.3-system-trixie", 1.29.2: "18.4-system-trixie", 1.30.0: "18.4-system-trixie"}
- group: postgresql.cnpg.io
  kind: Pooler
  path: spec
  starts: "ghcr.io/cloudnative-pg/pgbouncer:{$unknown}"
  unless: [template.spec.containers.image, pgbouncer.image, pgbouncer.imageCatalogRef, $setting.PGBOUNCER_IMAGE_NAME]
- {group: postgresql.cnpg.io, path: spec, starts: nothing}

# MongoDB Community: mongodb-kubernetes-operator, getMongoDBImage. The operator drops the tag's suffix under any registry but
# MongoDB's own, so its variable must stay as it is.
- &mongodb
  group: mongodbcommunity.mongodb.com
  kind: MongoDBCommunity
  path: spec
  operator: "*/mongodb-kubernetes*"
  starts: "{$setting.MDB_COMMUNITY_REPO_URL|$setting.MONGODB_REPO_URL}/{$setting.MDB_COMMUNITY_IMAGE|$setting.MONGODB_IMAGE}:\
    {version}-{$setting.MDB_COMMUNITY_IMAGE_TYPE|$setting.MDB_IMAGE_TYPE|'ubi8'}"
  when: [$setting.MONGODB_REPO_URL=quay.io/mongodb|docker.io/mongodb]
  why: MongoDB's operator starts it, with the name from its own environment variables and the version from the resource
- <<: *mongodb
  starts: "{$setting.MDB_COMMUNITY_REPO_URL|$setting.MONGODB_REPO_URL}/{$setting.MDB_COMMUNITY_IMAGE|$setting.MONGODB_IMAGE}:{version}"
  when: []
  unless: [$setting.MONGODB_REPO_URL=quay.io/mongodb|docker.io/mongodb]

# Elastic: cloud-on-k8s, pkg/controller/common/container. The setting ubi-only is not followed.
- group: elasticsearch.k8s.elastic.co
  kind: Elasticsearch
  path: spec
  imageField: image
  why: &elastic Elastic's operator starts it, with the registry from its own settings and the version from the resource
  starts: "{$setting.container-registry|$ConfigMap.data[\"eck.yaml\"].container-registry|'docker.elastic.co'}/\
    {$ConfigMap.data[\"eck.yaml\"].container-repository|'elasticsearch'}/elasticsearch{$ConfigMap.data[\"eck.yaml\"].container-suffix|''}:{version}"
- group: kibana.k8s.elastic.co
  kind: Kibana
  path: spec
  imageField: image
  why: *elastic
  starts: "{$setting.container-registry|$ConfigMap.data[\"eck.yaml\"].container-registry|'docker.elastic.co'}/\
    {$ConfigMap.data[\"eck.yaml\"].container-repository|'kibana'}/kibana{$ConfigMap.data[\"eck.yaml\"].container-suffix|''}:{version}"
- group: apm.k8s.elastic.co
  kind: ApmServer
  path: spec
  imageField: image
  why: *elastic
  starts: "{$setting.container-registry|$ConfigMap.data[\"eck.yaml\"].container-registry|'docker.elastic.co'}/\
    {$ConfigMap.data[\"eck.yaml\"].container-repository|'apm'}/apm-server{$ConfigMap.data[\"eck.yaml\"].container-suffix|''}:{version}"
- group: logstash.k8s.elastic.co
  kind: Logstash
  path: spec
  imageField: image
  why: *elastic
  starts: "{$setting.container-registry|$ConfigMap.data[\"eck.yaml\"].container-registry|'docker.elastic.co'}/\
    {$ConfigMap.data[\"eck.yaml\"].container-repository|'logstash'}/logstash{$ConfigMap.data[\"eck.yaml\"].container-suffix|''}:{version}"
- group: enterprisesearch.k8s.elastic.co
  kind: EnterpriseSearch
  path: spec
  imageField: image
  why: *elastic
  starts: "{$setting.container-registry|$ConfigMap.data[\"eck.yaml\"].container-registry|'docker.elastic.co'}/\
    {$ConfigMap.data[\"eck.yaml\"].container-repository|'enterprise-search'}/enterprise-search{$ConfigMap.data[\"eck.yaml\"].container-suffix|''}:{version}"
- group: beat.k8s.elastic.co
  kind: Beat
  path: spec
  imageField: image
  why: *elastic
  starts: "{$setting.container-registry|$ConfigMap.data[\"eck.yaml\"].container-registry|'docker.elastic.co'}/\
    {$ConfigMap.data[\"eck.yaml\"].container-repository|'beats'}/{type}{$ConfigMap.data[\"eck.yaml\"].container-suffix|''}:{version}"
- group: agent.k8s.elastic.co
  kind: Agent
  path: spec
  imageField: image
  why: *elastic
  when: [version=7.*|8.*]
  starts: "{$setting.container-registry|$ConfigMap.data[\"eck.yaml\"].container-registry|'docker.elastic.co'}/\
    {$ConfigMap.data[\"eck.yaml\"].container-repository|'beats'}/elastic-agent{$ConfigMap.data[\"eck.yaml\"].container-suffix|''}:{version}"
- group: agent.k8s.elastic.co
  kind: Agent
  path: spec
  imageField: image
  why: *elastic
  unless: [version=7.*|8.*]
  starts: "{$setting.container-registry|$ConfigMap.data[\"eck.yaml\"].container-registry|'docker.elastic.co'}/\
    {$ConfigMap.data[\"eck.yaml\"].container-repository|'elastic-agent'}/elastic-agent{$ConfigMap.data[\"eck.yaml\"].container-suffix|''}:{version}"

# RabbitMQ: cluster-operator, defaultRabbitmqImage.
- group: rabbitmq.com
  kind: RabbitmqCluster
  path: spec
  operator: "*rabbitmq*/cluster-operator"
  starts: "docker.io/library/rabbitmq:{$table.default}-management"
  imageField: image
  unless: [$setting.DEFAULT_RABBITMQ_IMAGE]
  why: this version of RabbitMQ's operator starts it when the resource names no image
  tables:
    default: {
      2.12.0: 4.0.5, 2.12.1: 4.0.5, 2.13.0: 4.1.0, 2.14.0: 4.1.0, 2.15.0: 4.1.1, 2.16.0: 4.1.1, 2.16.1: 4.1.3, 2.17.0: 4.1.3,
      2.17.1: 4.1.3, 2.17.2: 4.1.3, 2.18.0: 4.1.3, 2.19.0: 4.1.3, 2.19.1: 4.1.3, 2.19.2: 4.1.3, 2.20.0: 4.1.3, 2.20.1: 4.1.3,
      2.21.0: 4.2.6, 2.21.1: 4.2.6, 2.22.0: 4.2.6, 2.22.1: 4.2.6, 2.22.2: 4.2.6, 2.22.3: 4.2.6}

# ClickHouse: Altinity's clickhouse-operator, DefaultClickHouseDockerImage. Only a pod template replaces the default.
- &clickhouse
  group: clickhouse.altinity.com
  kind: ClickHouseInstallation
  path: spec
  starts: docker.io/clickhouse/clickhouse-server:latest
  unless: [templates.podTemplates.spec.containers.image]
  why: Altinity's ClickHouse operator starts it when the resource names no image
- {<<: *clickhouse, group: clickhouse-keeper.altinity.com, kind: ClickHouseKeeperInstallation, starts: "docker.io/clickhouse/clickhouse-keeper:latest"}

# Percona's init container runs the operator's own image, unless the resource names another.
- {group: pxc.percona.com, kind: PerconaXtraDBCluster, path: spec.pxc, starts: unknown, imageField: image}

# Kafka's topics have replicas that are no pods.
- {group: kafka.strimzi.io, kind: KafkaTopic, path: spec, starts: nothing}

# Gateways

# Envoy Gateway: api/v1alpha1/shared_types.go.
- group: gateway.networking.k8s.io
  kind: GatewayClass
  path: spec
  operator: "*/envoyproxy/gateway*"
  when: [controllerName=gateway.envoyproxy.io/*]
  unless:
    - $EnvoyProxy.spec.provider.kubernetes.envoyDeployment.container.image
    - $EnvoyProxy.spec.provider.kubernetes.envoyDaemonSet.container.image
  starts: "{$EnvoyProxy.spec.provider.kubernetes.envoyDeployment.container.imageRepository|'docker.io/envoyproxy/envoy'}:distroless-{$table.envoy}"
  why: Envoy Gateway starts it for each Gateway of this class
  tables:
    envoy: {
      v1.4.0: v1.34.1, v1.4.1: v1.34.1, v1.4.2: v1.34.1, v1.4.3: v1.34.4, v1.4.4: v1.34.7, v1.4.5: v1.34.10, v1.4.6: v1.34.10,
      v1.5.0: v1.35.0, v1.5.1: v1.35.3, v1.5.2: v1.35.3, v1.5.3: v1.35.3, v1.5.4: v1.35.6, v1.5.5: v1.35.6, v1.5.6: v1.35.7,
      v1.5.7: v1.35.8, v1.5.8: v1.35.8, v1.5.9: v1.35.8, v1.6.0: v1.36.2, v1.6.1: v1.36.3, v1.6.2: v1.36.3, v1.6.3: v1.36.4,
      v1.6.4: v1.36.4, v1.6.5: v1.36.5, v1.6.6: v1.36.6, v1.6.7: v1.36.6, v1.7.0: v1.37.0, v1.7.1: v1.37.1, v1.7.2: v1.37.2,
      v1.7.3: v1.37.2, v1.7.4: v1.37.3, v1.7.5: v1.37.5, v1.8.0: v1.38.0, v1.8.1: v1.38.1, v1.8.2: v1.38.3, v1.8.3: v1.38.3,
      v1.9.0: v1.39.0}
- {group: gateway.envoyproxy.io, path: spec, starts: nothing}

# Contour's Gateway provisioner: cmd/contour/gatewayprovisioner.go. It also starts its own image.
- group: gateway.networking.k8s.io
  kind: GatewayClass
  path: spec
  operator: "*/projectcontour/contour"
  when: [controllerName=projectcontour.io/gateway-controller]
  unless: [$setting.envoy-image]
  starts: "docker.io/envoyproxy/envoy:{$table.envoy}"
  why: Contour's provisioner starts it for each Gateway of this class
  tables:
    envoy: {v1.32.0: v1.34.1, v1.32.1: v1.34.4, v1.32.2: v1.34.12, v1.32.3: v1.34.12, v1.32.4: v1.34.13, v1.32.5: v1.34.14,
      v1.33.0: distroless-v1.35.2, v1.33.1: distroless-v1.35.8, v1.33.2: distroless-v1.35.8, v1.33.3: distroless-v1.35.9,
      v1.33.4: distroless-v1.35.10, v1.33.5: distroless-v1.35.10, v1.33.6: distroless-v1.38.3}

# Virtual machines and clusters

# KubeVirt: pkg/virt-operator/util/config.go. The operator gives every component the tag of VIRT_OPERATOR_IMAGE, with any digest.
- group: kubevirt.io
  kind: KubeVirt
  path: spec
  operator: "*virt-operator"
  starts: "{imageRegistry|$operator.namespace}/{$component}:{imageTag|$operator.tag|$setting.KUBEVIRT_VERSION}"
  components: [virt-operator, virt-api, virt-controller, virt-handler, virt-launcher, virt-exportproxy, virt-exportserver]
  unless: [$setting.VIRT_LAUNCHER_IMAGE]
  why: KubeVirt's operator starts it, with the same registry and tag as the operator's own image
- {path: "**.env.VIRT_OPERATOR_IMAGE", tagOnly: true}
- {group: kubevirt.io, path: spec, starts: nothing}

# Cluster API's control plane, which kubeadm starts. CoreDNS has a path of its own only under the default repository.
- &kubeadm
  group: controlplane.cluster.x-k8s.io
  kind: KubeadmControlPlane
  path: spec
  starts: "{kubeadmConfigSpec.clusterConfiguration.imageRepository|'registry.k8s.io'}/{$component}:v{version}"
  components: [kube-apiserver, kube-controller-manager, kube-scheduler, kube-proxy]
  list: kubeadm config images list --kubernetes-version VERSION
  why: kubeadm starts it on each machine of this control plane
- {<<: *kubeadm, components: [pause], starts: "{kubeadmConfigSpec.clusterConfiguration.imageRepository|'registry.k8s.io'}/{$component}:{$unknown}"}
- <<: *kubeadm
  components: [etcd]
  starts: "{kubeadmConfigSpec.clusterConfiguration.imageRepository|'registry.k8s.io'}/{$component}:\
    {kubeadmConfigSpec.clusterConfiguration.etcd.local.imageTag}"
  unless: [kubeadmConfigSpec.clusterConfiguration.etcd.external, kubeadmConfigSpec.clusterConfiguration.etcd.local.imageRepository]
- <<: *kubeadm
  components: [coredns]
  starts: "{kubeadmConfigSpec.clusterConfiguration.dns.imageRepository|'registry.k8s.io/coredns'}/{$component}:\
    {kubeadmConfigSpec.clusterConfiguration.dns.imageTag}"
  unless: [kubeadmConfigSpec.clusterConfiguration.imageRepository]
- <<: *kubeadm
  components: [coredns]
  starts: "{kubeadmConfigSpec.clusterConfiguration.dns.imageRepository|'registry.k8s.io/coredns'}/{$component}:\
    {kubeadmConfigSpec.clusterConfiguration.dns.imageTag}"
  when: [kubeadmConfigSpec.clusterConfiguration.imageRepository=registry.k8s.io]
- <<: *kubeadm
  components: [coredns]
  starts: "{kubeadmConfigSpec.clusterConfiguration.dns.imageRepository|kubeadmConfigSpec.clusterConfiguration.imageRepository}/\
    {$component}:{kubeadmConfigSpec.clusterConfiguration.dns.imageTag}"
  when: [kubeadmConfigSpec.clusterConfiguration.imageRepository]
  unless: [kubeadmConfigSpec.clusterConfiguration.imageRepository=registry.k8s.io]
- {group: cluster.x-k8s.io, path: spec, starts: nothing}
- {group: infrastructure.cluster.x-k8s.io, path: spec, starts: nothing}

# Cluster API's operator, which downloads each provider's manifests. The names are from the Makefile of each provider.
- &provider
  group: operator.cluster.x-k8s.io
  kind: CoreProvider
  path: spec
  starts: "registry.k8s.io/cluster-api/cluster-api-controller:{version}"
  when: [$.metadata.name=cluster-api]
  unless: [fetchConfig.selector, deployment.containers.imageUrl]
  list: the provider's components.yaml
  why: the Cluster API operator downloads this provider's manifests, and they name it
- {<<: *provider, kind: BootstrapProvider, when: [$.metadata.name=kubeadm], starts: "registry.k8s.io/cluster-api/kubeadm-bootstrap-controller:{version}"}
- {<<: *provider, kind: ControlPlaneProvider, when: [$.metadata.name=kubeadm], starts: "registry.k8s.io/cluster-api/kubeadm-control-plane-controller:{version}"}
- {<<: *provider, kind: InfrastructureProvider, when: [$.metadata.name=aws], starts: "registry.k8s.io/cluster-api-aws/cluster-api-aws-controller:{version}"}
- {<<: *provider, kind: InfrastructureProvider, when: [$.metadata.name=openstack], starts: "registry.k8s.io/capi-openstack/capi-openstack-controller:{version}"}
- {<<: *provider, kind: InfrastructureProvider, when: [$.metadata.name=vsphere], starts: "registry.k8s.io/cluster-api-vsphere/cluster-api-vsphere-controller:{version}"}
- &otherProvider
  group: operator.cluster.x-k8s.io
  path: spec
  starts: unknown
  unless: [fetchConfig.selector, deployment.containers.imageUrl]
  list: the provider's components.yaml
  why: they are named in the provider's manifests, which the operator downloads when it runs
- {<<: *otherProvider, kind: CoreProvider, unless: [fetchConfig.selector, deployment.containers.imageUrl, $.metadata.name=cluster-api]}
- {<<: *otherProvider, kind: BootstrapProvider, unless: [fetchConfig.selector, deployment.containers.imageUrl, $.metadata.name=kubeadm]}
- {<<: *otherProvider, kind: ControlPlaneProvider, unless: [fetchConfig.selector, deployment.containers.imageUrl, $.metadata.name=kubeadm]}
- {<<: *otherProvider, kind: InfrastructureProvider, unless: [fetchConfig.selector, deployment.containers.imageUrl, $.metadata.name=aws|openstack|vsphere]}

# A Talos machine's configuration, which has no kind: talos, pkg/machinery/constants and pkg/images.
- &talos
  path: machine
  starts: "registry.k8s.io/pause:{$unknown}"
  when: [type=controlplane|init|worker, $.cluster]
  list: talosctl image k8s-bundle, or talosctl image default in older releases
  why: Talos starts it on the machines that have this configuration
- {<<: *talos, starts: "ghcr.io/siderolabs/kubelet:{$unknown}", unless: [kubelet.image]}
- &talosControlPlane
  <<: *talos
  starts: "registry.k8s.io/coredns/coredns:{$unknown}"
  when: [type=controlplane|init, $.cluster]
  unless: [$.cluster.coreDNS.image, $.cluster.coreDNS.disabled]
- {<<: *talosControlPlane, starts: "registry.k8s.io/kube-apiserver:{$unknown}", unless: [$.cluster.apiServer.image]}
- {<<: *talosControlPlane, starts: "registry.k8s.io/kube-controller-manager:{$unknown}", unless: [$.cluster.controllerManager.image]}
- {<<: *talosControlPlane, starts: "registry.k8s.io/kube-scheduler:{$unknown}", unless: [$.cluster.scheduler.image]}
- {<<: *talosControlPlane, starts: "registry.k8s.io/kube-proxy:{$unknown}", unless: [$.cluster.proxy.image, $.cluster.proxy.disabled]}
- {<<: *talosControlPlane, starts: "ghcr.io/siderolabs/flannel:{$unknown}", unless: [$.cluster.network.cni.name=custom|none]}
- {<<: *talosControlPlane, starts: "registry.k8s.io/etcd:{$unknown}", unless: [$.cluster.etcd.image, &oldTalos "install.image=*:v1.7.*|*:v1.8.*|*:v1.9.*|*:v1.10.*|*:v1.11.*"]}
- {<<: *talosControlPlane, starts: "gcr.io/etcd-development/etcd:{$unknown}", unless: [$.cluster.etcd.image], when: [type=controlplane|init, *oldTalos]}
- &talosManifests
  path: cluster
  starts: unknown
  when: [extraManifests]
  unless: [$.machine.type=worker] # A patch has no type.
  list: those manifests, after which this finding needs a waiver
  why: Talos downloads the manifests in extraManifests
- {<<: *talosManifests, when: [network.cni.urls], why: Talos downloads the manifests in network.cni.urls}

# Delivery

# Knative's operator has its components' manifests in its own image, under kodata.
- &knative
  group: operator.knative.dev
  kind: KnativeServing
  path: spec
  starts: unknown
  unless: [registry.override]
  list: the YAML files of the same Knative release
  why: they are named in manifests inside the operator's image
- {<<: *knative, kind: KnativeEventing}

# So has Tekton's: docs/AirGapImageConfiguration.md. Its variables name only two helpers, unless the user adds the others.
- &tekton
  group: operator.tekton.dev
  kind: TektonConfig
  path: spec
  starts: unknown
  unless: [$setting.IMAGE_PIPELINES_TEKTON_PIPELINES_CONTROLLER]
  list: release.yaml of each Tekton component
  why: they are named in manifests inside the operator's image
- {<<: *tekton, kind: TektonPipeline}

# Flux's operator: internal/builder. It takes the tags from an artifact, and refuses another registry without a variant, so the
# field is read as another object's, and stays.
- group: fluxcd.controlplane.io
  kind: FluxInstance
  path: spec
  starts: "{$FluxInstance.spec.distribution.registry}/{$component}:{$unknown}"
  components: [source-controller, kustomize-controller, helm-controller, notification-controller]
  componentsField: components
  list: flux install --export, of the same version of Flux

# These apply manifests, or scale workloads, that are sources by themselves.
- {group: fluxcd.controlplane.io, path: spec, starts: nothing}
- {group: helm.toolkit.fluxcd.io, path: spec, starts: nothing}
- {group: kustomize.toolkit.fluxcd.io, path: spec, starts: nothing}
- {group: argoproj.io, kind: Application, path: spec, starts: nothing}
- {group: argoproj.io, kind: ApplicationSet, path: spec, starts: nothing}
- {group: argoproj.io, kind: Rollout, path: spec, starts: nothing}
- {group: operators.coreos.com, path: spec, starts: nothing}
- {group: keda.sh, path: spec, starts: nothing}
- {group: cert-manager.io, path: spec, starts: nothing}
