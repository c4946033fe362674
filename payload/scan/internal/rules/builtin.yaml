# What the scanner knows about particular kinds of object. The rules of relmirror.yaml have the same
# form, and come first.

# Kubernetes
- {path: status, is: notImage, why: "status is written by the cluster"}
- {path: "**.metadata.labels", is: notImage}
- {path: "**.metadata.name", is: notImage}
- {path: "**.metadata.managedFields", is: notImage}
- {path: "**.matchLabels", is: notImage}
- {path: "**.nodeSelector", is: notImage}
- {path: "**.rbd.image", is: notImage, why: "a Ceph disk"}
- {path: "**.volumeAttributes.imageName", is: notImage, why: "a Ceph disk"}
- {kind: Event, path: "*", is: notImage}
- {group: rbac.authorization.k8s.io, path: "*", is: notImage}

# Mirror configuration names upstream on purpose.
- {path: "**.imageDigestMirrors", is: notImage}
- {path: "**.imageTagMirrors", is: notImage}
- {path: "**.repositoryDigestMirrors", is: notImage}
- {path: "**.imageContentSources", is: notImage}
- {path: "**.imageDigestSources", is: notImage}
- {path: "**.registrySources", is: notImage}

# Policies hold patterns. What Kyverno generates or patches in is real.
- {group: admissionregistration.k8s.io, path: spec, is: notImage}
- {group: constraints.gatekeeper.sh, path: spec, is: notImage}
- {group: templates.gatekeeper.sh, path: spec, is: notImage}
- {group: policy.sigstore.dev, path: spec, is: notImage}
- {group: policies.kyverno.io, path: spec, is: notImage}
- {group: config.openshift.io, kind: ClusterImagePolicy, path: spec, is: notImage}
- {group: config.openshift.io, kind: ImagePolicy, path: spec, is: notImage}
- {group: kyverno.io, path: spec.rules.validate, is: notImage}
- {group: kyverno.io, path: spec.rules.verifyImages, is: notImage}
- {group: kyverno.io, path: spec.rules.preconditions, is: notImage}
- {group: kyverno.io, path: spec.rules.context, is: notImage}
- {group: kyverno.io, path: spec.rules.mutate.foreach, is: notImage}

# OpenShift
- {path: "**.imageChangeParams", is: notImage, why: "an ImageStreamTag"}
- {path: "**.imageChange.lastTriggeredImageID", is: notImage}
- {kind: BuildConfig, path: spec.output, is: notImage, why: "the build's product"}
- {kind: Build, path: spec.output, is: notImage, why: "the build's product"}
- {kind: ImageStream, path: spec.tags.name, is: notImage}
- {kind: ImageStream, path: spec.tags.annotations, is: notImage}
- {group: updateservice.operator.openshift.io, path: spec.releases, is: notImage, why: "a repository that is watched, not pulled"}
- {kind: MachineConfig, path: spec.osImageURL, is: image}
- {kind: ClusterServiceVersion, path: spec.customresourcedefinitions, is: notImage}
- {kind: ClusterServiceVersion, path: spec.icon, is: notImage}
- {path: "**.providerSpec.value.image", is: notImage, why: "a machine's disk"}

# NVIDIA's GPU operator
- group: nvidia.com
  kind: ClusterPolicy
  path: spec.driver
  needsTagSuffix: true
  why: &nvidia the operator appends the node's operating system to the tag, such as -ubuntu22.04
- {group: nvidia.com, kind: ClusterPolicy, path: spec.vgpuManager, needsTagSuffix: true, why: *nvidia}
- {group: nvidia.com, kind: ClusterPolicy, path: spec.gds, needsTagSuffix: true, why: *nvidia}
- {group: nvidia.com, kind: ClusterPolicy, path: spec.gdrcopy, needsTagSuffix: true, why: *nvidia}
- {group: nvidia.com, kind: NVIDIADriver, path: spec, needsTagSuffix: true, why: *nvidia}
- {group: nvidia.com, kind: NVIDIADriver, path: spec.gds, needsTagSuffix: true, why: *nvidia}
- {group: nvidia.com, kind: NVIDIADriver, path: spec.gdrcopy, needsTagSuffix: true, why: *nvidia}
- group: mellanox.com
  kind: NicClusterPolicy
  path: spec.ofedDriver
  needsTagSuffix: true
  why: the operator appends the node's operating system and architecture to the tag, such as -ubuntu22.04-amd64

# The Prometheus operator. The sidecar's baseImage does not take the version of Prometheus.
- {group: monitoring.coreos.com, path: spec.thanos, join: "{baseImage}:{version}@{sha}"}

# Istio's chart keeps a copy of the values that it was given. They lack the defaults, and nothing pulls from them.
- {kind: ConfigMap, path: data.original-values, is: notImage}

# Crossplane's packages are images.
- {group: pkg.crossplane.io, path: spec.package, is: image}

# Cluster API's copy of kubeadm's configuration
- {path: "**.clusterConfiguration.dns", join: "{imageRepository}/coredns:{imageTag}"}
- {path: "**.clusterConfiguration.etcd.local", join: "{imageRepository}/etcd:{imageTag}"}

# Flux
- {group: source.toolkit.fluxcd.io, kind: OCIRepository, path: spec, join: "{url}:{ref.tag}@{ref.digest}"}
- {group: image.toolkit.fluxcd.io, path: spec, is: notImage, why: "a repository that is watched, not pulled"}

# Rancher's system-upgrade-controller, which upgrades k3s and RKE2
- {group: upgrade.cattle.io, kind: Plan, path: spec.upgrade, join: "{image}:{$.spec.version}"}
- {group: upgrade.cattle.io, kind: Plan, path: spec.prepare, join: "{image}:{$.spec.version}"}

# KubeVirt
- {group: kubevirt.io, path: "**.containerDisk.image", is: image}

# Argo CD's image updater
- path: '**.annotations["argocd-image-updater.argoproj.io/image-list"]'
  is: notImage
  why: repositories that are watched, not pulled

# Machines' disks
- {group: kops.k8s.io, kind: InstanceGroup, path: spec.image, is: notImage}
# CoreOS stream metadata lists them by cloud. Only its KubeVirt disk is a container image.
- {path: "**.architectures.*.*.*.regions", is: notImage, why: "a cloud's machine images"}
- {path: "**.architectures.*.images.gcp", is: notImage, why: "a cloud's machine image"}

# Hauler's list of images
- {group: content.hauler.cattle.io, kind: Images, path: spec.images.name, is: image, why: "Hauler's manifest lists it"}

# Products of builds
- {group: shipwright.io, path: "**.output", is: notImage, why: "the build's product"}
- {group: kpack.io, path: spec.tag, is: notImage, why: "the build's product"}
- {kind: KafkaConnect, path: spec.build.output, is: notImage, why: "the build's product"}
