package schema

import (
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// The client's Go types do not say what the server does to them. These tables do, by "Type.field".

// defaults are the values that the server gives to unset fields, as JSON.
var defaults = map[string][]string{
	"PodSpec.dnsPolicy":                     {`"ClusterFirst"`},
	"PodSpec.restartPolicy":                 {`"Always"`},
	"PodSpec.schedulerName":                 {`"default-scheduler"`},
	"PodSpec.securityContext":               {`{}`},
	"PodSpec.terminationGracePeriodSeconds": {`30`},
	"PodSpec.enableServiceLinks":            {`true`},
	"PodSpec.preemptionPolicy":              {`"PreemptLowerPriority"`},
	"PodSpec.serviceAccountName":            {`"default"`},
	"PodSpec.serviceAccount":                {`"default"`},
	"Container.imagePullPolicy":             {`"IfNotPresent"`, `"Always"`},
	"Container.terminationMessagePath":      {`"/dev/termination-log"`},
	"Container.terminationMessagePolicy":    {`"File"`},
	"ContainerPort.protocol":                {`"TCP"`},
	"Probe.timeoutSeconds":                  {`1`},
	"Probe.periodSeconds":                   {`10`},
	"Probe.successThreshold":                {`1`},
	"Probe.failureThreshold":                {`3`},
	"HTTPGetAction.path":                    {`"/"`},
	"HTTPGetAction.scheme":                  {`"HTTP"`},
	"GRPCAction.service":                    {`""`},
	"ObjectFieldSelector.apiVersion":        {`"v1"`},
	"ResourceFieldSelector.divisor":         {`"0"`},
	"FileKeySelector.optional":              {`false`},

	"VolumeSource.emptyDir":                           {`{}`},
	"HostPathVolumeSource.type":                       {`""`},
	"ImageVolumeSource.pullPolicy":                    {`"IfNotPresent"`, `"Always"`},
	"ConfigMapVolumeSource.defaultMode":               {`420`},
	"SecretVolumeSource.defaultMode":                  {`420`},
	"DownwardAPIVolumeSource.defaultMode":             {`420`},
	"ProjectedVolumeSource.defaultMode":               {`420`},
	"ServiceAccountTokenProjection.expirationSeconds": {`3600`},

	"DeploymentSpec.replicas":                                     {`1`},
	"DeploymentSpec.revisionHistoryLimit":                         {`10`},
	"DeploymentSpec.progressDeadlineSeconds":                      {`600`},
	"DeploymentStrategy.type":                                     {`"RollingUpdate"`},
	"RollingUpdateDeployment.maxSurge":                            {`"25%"`},
	"RollingUpdateDeployment.maxUnavailable":                      {`"25%"`},
	"DaemonSetSpec.revisionHistoryLimit":                          {`10`},
	"DaemonSetUpdateStrategy.type":                                {`"RollingUpdate"`},
	"RollingUpdateDaemonSet.maxSurge":                             {`0`},
	"RollingUpdateDaemonSet.maxUnavailable":                       {`1`},
	"ReplicaSetSpec.replicas":                                     {`1`},
	"ReplicationControllerSpec.replicas":                          {`1`},
	"StatefulSetSpec.replicas":                                    {`1`},
	"StatefulSetSpec.revisionHistoryLimit":                        {`10`},
	"StatefulSetSpec.podManagementPolicy":                         {`"OrderedReady"`},
	"StatefulSetUpdateStrategy.type":                              {`"RollingUpdate"`},
	"RollingUpdateStatefulSetStrategy.partition":                  {`0`},
	"RollingUpdateStatefulSetStrategy.maxUnavailable":             {`1`},
	"StatefulSetPersistentVolumeClaimRetentionPolicy.whenDeleted": {`"Retain"`},
	"StatefulSetPersistentVolumeClaimRetentionPolicy.whenScaled":  {`"Retain"`},

	"JobSpec.completions":                    {`1`},
	"JobSpec.parallelism":                    {`1`},
	"JobSpec.backoffLimit":                   {`6`, `2147483647`},
	"JobSpec.completionMode":                 {`"NonIndexed"`},
	"JobSpec.suspend":                        {`false`},
	"JobSpec.manualSelector":                 {`false`},
	"JobSpec.podReplacementPolicy":           {`"TerminatingOrFailed"`, `"Failed"`},
	"CronJobSpec.concurrencyPolicy":          {`"Allow"`},
	"CronJobSpec.suspend":                    {`false`},
	"CronJobSpec.successfulJobsHistoryLimit": {`3`},
	"CronJobSpec.failedJobsHistoryLimit":     {`1`},

	"ServiceSpec.type":                          {`"ClusterIP"`},
	"ServiceSpec.sessionAffinity":               {`"None"`},
	"ServiceSpec.internalTrafficPolicy":         {`"Cluster"`},
	"ServiceSpec.externalTrafficPolicy":         {`"Cluster"`},
	"ServiceSpec.ipFamilyPolicy":                {`"SingleStack"`, `"RequireDualStack"`},
	"ServiceSpec.allocateLoadBalancerNodePorts": {`true`},
	"ClientIPConfig.timeoutSeconds":             {`10800`},
	"ServicePort.protocol":                      {`"TCP"`},
	"EndpointPort.protocol":                     {`"TCP"`},
	"NetworkPolicyPort.protocol":                {`"TCP"`},
	"NetworkPolicySpec.policyTypes":             {`["Ingress"]`, `["Ingress","Egress"]`},

	"NamespaceSpec.finalizers":                           {`["kubernetes"]`},
	"PersistentVolumeClaimSpec.volumeMode":               {`"Filesystem"`},
	"PersistentVolumeClaimStatus.phase":                  {`"Pending"`},
	"PersistentVolumeSpec.volumeMode":                    {`"Filesystem"`},
	"PersistentVolumeSpec.persistentVolumeReclaimPolicy": {`"Retain"`},
	"StorageClass.reclaimPolicy":                         {`"Delete"`},
	"StorageClass.volumeBindingMode":                     {`"Immediate"`},
	"CSIDriverSpec.attachRequired":                       {`true`},
	"CSIDriverSpec.podInfoOnMount":                       {`false`},
	"CSIDriverSpec.requiresRepublish":                    {`false`},
	"CSIDriverSpec.seLinuxMount":                         {`false`},
	"CSIDriverSpec.storageCapacity":                      {`false`},
	"CSIDriverSpec.fsGroupPolicy":                        {`"ReadWriteOnceWithFSType"`},
	"CSIDriverSpec.volumeLifecycleModes":                 {`["Persistent"]`},
	"PriorityClass.preemptionPolicy":                     {`"PreemptLowerPriority"`},
	"HorizontalPodAutoscalerSpec.minReplicas":            {`1`},
	"HorizontalPodAutoscalerSpec.metrics":                {`[{"type":"Resource","resource":{"name":"cpu","target":{"type":"Utilization","averageUtilization":80}}}]`},
	"Subject.apiGroup":                                   {`"rbac.authorization.k8s.io"`},
	"RoleRef.apiGroup":                                   {`"rbac.authorization.k8s.io"`},

	"MutatingWebhook.failurePolicy":               {`"Fail"`},
	"MutatingWebhook.matchPolicy":                 {`"Equivalent"`},
	"MutatingWebhook.reinvocationPolicy":          {`"Never"`},
	"MutatingWebhook.timeoutSeconds":              {`10`},
	"MutatingWebhook.namespaceSelector":           {`{}`},
	"MutatingWebhook.objectSelector":              {`{}`},
	"ValidatingWebhook.failurePolicy":             {`"Fail"`},
	"ValidatingWebhook.matchPolicy":               {`"Equivalent"`},
	"ValidatingWebhook.timeoutSeconds":            {`10`},
	"ValidatingWebhook.namespaceSelector":         {`{}`},
	"ValidatingWebhook.objectSelector":            {`{}`},
	"ValidatingAdmissionPolicySpec.failurePolicy": {`"Fail"`},
	"MatchResources.matchPolicy":                  {`"Equivalent"`},
	"MatchResources.namespaceSelector":            {`{}`},
	"MatchResources.objectSelector":               {`{}`},
	"Rule.scope":                                  {`"*"`},
	"ServiceReference.port":                       {`443`},
	"CustomResourceConversion.strategy":           {`"None"`},
}

// assigned are the fields whose value, when they are unset, depends on the object or on the cluster.
var assigned = []string{
	"TypeMeta.apiVersion", "TypeMeta.kind",
	"PodSpec.nodeName", "PodSpec.priority", "JobSpec.selector", "ReplicationControllerSpec.selector",
	"ServiceSpec.clusterIP", "ServiceSpec.clusterIPs", "ServiceSpec.ipFamilies", "ServiceSpec.healthCheckNodePort",
	"ServicePort.nodePort", "ServicePort.targetPort", "ServiceAccount.secrets",
	"PersistentVolumeClaimSpec.volumeName", "PersistentVolumeClaimSpec.storageClassName", "PersistentVolumeSpec.claimRef",
	"ClusterRole.rules", "WebhookClientConfig.caBundle", ".caBundle",
	"HorizontalPodAutoscalerBehavior.scaleUp", "HorizontalPodAutoscalerBehavior.scaleDown",
	"LimitRangeItem.default", "LimitRangeItem.defaultRequest",
	"CustomResourceDefinitionNames.singular", "CustomResourceDefinitionNames.listKind",
}

// mergeKeys are those that a field's tag lacks.
var mergeKeys = map[string][]string{
	"Container.ports":                   {"containerPort", "protocol"},
	"ServiceSpec.ports":                 {"port", "protocol"},
	"PodSpec.topologySpreadConstraints": {"topologyKey", "whenUnsatisfiable"},
	"ResourceRequirements.claims":       {"name"},
	// Admission adds to these.
	"PodSpec.tolerations":    {"key", "effect"},
	"ServiceSpec.clusterIPs": nil,
	"ServiceSpec.ipFamilies": nil,
}

var serverLabels = []string{
	"kubernetes.io/metadata.name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name", "controller-uid", "job-name",
}

var admittedTolerations = []string{
	`{"key":"node.kubernetes.io/not-ready","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}`,
	`{"key":"node.kubernetes.io/unreachable","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}`,
}

var admittedFinalizers = []string{`"kubernetes.io/pvc-protection"`, `"kubernetes.io/pv-protection"`, `"service.kubernetes.io/load-balancer-cleanup"`}

var aliases = map[string]string{"PodSpec.serviceAccount": "serviceAccountName", "PodSpec.serviceAccountName": "serviceAccount"}

func addServerRules(s *payload.Schema, typeName, field string) {
	name := typeName + "." + field
	s.Defaults, s.Assigned, s.Alias = defaults[name], slices.Contains(assigned, name), aliases[name]
	if keys, ok := mergeKeys[name]; ok {
		s.Unordered, s.MergeKeys = true, keys
	}
	switch name {
	case "Container.imagePullPolicy":
		s.DefaultBy, s.DefaultFor = "image", pullPolicy
	case "ImageVolumeSource.pullPolicy":
		s.DefaultBy, s.DefaultFor = "reference", pullPolicy
	case "ServiceSpec.sessionAffinityConfig", "PersistentVolumeClaimSpec.dataSource":
		// Pointers, and yet the server does not keep an empty one.
		s.DropsZero = true
	case "PodSpec.tolerations":
		s.Items.Defaults = admittedTolerations
	case "ObjectMeta.finalizers":
		s.Items.Defaults = admittedFinalizers
	case "ObjectMeta.labels":
		s.Fields = map[string]*payload.Schema{}
		for _, label := range serverLabels {
			s.Fields[label] = &payload.Schema{Assigned: true}
		}
	}
}

func pullPolicy(image string) string {
	if ref, err := payload.ParseRef(image); err == nil && ref.Tag == "latest" {
		return `"Always"`
	}
	return `"IfNotPresent"`
}
