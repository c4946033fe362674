package scan_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// object returns one document. spec is the inside of a flow mapping.
func object(apiVersion, kind, spec string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: one}\nspec: {%s}\n", apiVersion, kind, spec)
}

func ledger(spec string) string { return object("ledger.example.com/v1", "Ledger", spec) }

// definitionOf returns the definition of Ledger, whose spec has the given properties.
func definitionOf(properties string) string {
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "group: ledger.example.com, names: {kind: Ledger}, "+
		"versions: [{name: v1, schema: {openAPIV3Schema: {properties: {spec: {properties: {"+properties+"}}}}}}]")
}

// running returns an operator's Deployment. container has further fields of its container.
func running(image, container string) string {
	return object("apps/v1", "Deployment", "template: {spec: {serviceAccountName: robot, containers: [{name: manager, image: '"+image+"', "+container+"}]}}")
}

// mayCreate returns the roles with which the operator owns ledgers, and may create some resource.
func mayCreate(resource string) string {
	return `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: role}, rules: [
  {apiGroups: [ledger.example.com], resources: [ledgers, ledgers/status], verbs: [get, update]},
  {apiGroups: ["", apps], resources: [` + resource + `], verbs: [create]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: b}, roleRef: {name: role}, subjects: [{kind: ServiceAccount, name: robot}]}
`
}

func keeper(container string) string {
	return running("quay.io/acme/keeper:v2.1", container) + mayCreate("statefulsets")
}

// scanRelease scans resources as one set and the rest as another, as a chart and its user's files are.
func scanRelease(t *testing.T, rest, resources, userRules string) (*scan.Result, []scan.Unaccounted) {
	t.Helper()
	opts := scan.Options{Vars: map[string]string{"release": "7.0"}}
	if err := yaml.UnmarshalStrict([]byte(userRules), &opts.Rules); err != nil {
		t.Fatal(err)
	}
	results, unaccounted, err := scan.Release(t.Context(), opts, file("operator.yaml", rest), file("cr.yaml", resources))
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range results {
		if problems := r.Problems(); problems.Worst() > payload.Finding {
			t.Fatal(problems)
		}
	}
	return results[1], unaccounted
}

func TestAccounting(t *testing.T) {
	const (
		image    = "image: {type: string}"
		exporter = image + ", exporter: {properties: {enabled: {type: boolean}, image: {type: string}}}"
		reader   = "reader: {properties: {tolerations: {}, image: {type: string}}}"
		prefix   = "imageRepository: {type: string}"
		named    = "image: 'quay.io/acme/db:1', "
	)
	for name, test := range map[string]struct{ rest, resources, want string }{
		"an image field that nothing fills":                  {keeper("") + definitionOf(image), ledger(""), "finding spec.image"},
		"an image field of parts":                            {keeper("") + definitionOf("image: {properties: {repository: {}, tag: {}, pullPolicy: {}}}"), ledger("image: {pullPolicy: Always}"), "finding spec.image"},
		"an image field in a list":                           {keeper("") + definitionOf("pools: {items: {properties: {"+image+"}}}"), ledger("pools: [{size: 1}]"), "finding spec.pools[0].image"},
		"no operator, and settings for pods":                 {definitionOf(image + ", tolerations: {}"), ledger(""), "finding spec.image"},
		"the operator names only a helper":                   {keeper("args: [--reloader=quay.io/acme/ledger-reloader:1.0]") + definitionOf(image), ledger(""), "finding spec.image"},
		"the operator names only itself":                     {keeper("env: [{name: LEDGER_OPERATOR_IMAGE, value: 'quay.io/acme/keeper:v2.1'}]") + definitionOf(image), ledger(""), "finding spec.image"},
		"the resource names only a helper":                   {keeper("") + definitionOf(exporter), ledger("exporter: {image: 'quay.io/acme/exporter:1'}"), "finding spec.image"},
		"a helper is turned on":                              {keeper("") + definitionOf(exporter), ledger(named + "exporter: {enabled: true}"), "finding spec.exporter.image"},
		"a helper may be on":                                 {keeper("") + definitionOf(exporter), ledger(named + "exporter: {port: 1}"), "warning spec.exporter.image"},
		"the operator names another image":                   {keeper("env: [{name: WORKER_IMAGE, value: 'quay.io/acme/worker:1'}]") + definitionOf(image), ledger(""), "warning spec.image"},
		"no image field, and pod settings":                   {keeper("") + definitionOf("tolerations: {}"), ledger(""), "warning "},
		"no definition, and replicas":                        {"", ledger("replicas: 3"), "warning "},
		"an operator that may start anything":                {keeper(""), ledger("") + ledger("size: big"), "warning "},
		"a version that no declared image has":               {keeper("env: [{name: LEDGER_IMAGE, value: 'quay.io/acme/db:1.1'}]") + definitionOf(image), ledger("version: '2.0'"), "finding spec.image"},
		"a component that is left out":                       {keeper("") + definitionOf(reader), ledger(""), "finding spec.reader.image"},
		"a component that is left out, beside a named image": {keeper("") + definitionOf(image+", "+reader), ledger(named), "warning spec.reader.image"},
		"a component that is left out, and has a switch":     {keeper("") + definitionOf(strings.Replace(reader, "tolerations", "enabled: {}, tolerations", 1)), ledger(""), "warning spec.reader.image"},
		"a component that runs unless it is disabled":        {keeper("") + definitionOf(strings.Replace(reader, "tolerations", "disabled: {}, tolerations", 1)), ledger(""), "finding spec.reader.image"},
		"a field for the start of names":                     {keeper("") + definitionOf(prefix), ledger(""), "finding spec.imageRepository"},
		"only the start of names is set":                     {keeper("") + definitionOf(prefix), ledger("imageRepository: quay.io/acme"), "finding spec.imageRepository"},
		"a peer with pods of its own names an image": {
			keeper("") + definitionOf(image), ledger("") + object("ledger.example.com/v1", "Auditor", "replicas: 1, image: 'quay.io/acme/ledger-auditor:1'"), "warning spec.image",
		},
		"a gateway controller that no rule knows": {
			strings.ReplaceAll(keeper(""), "ledger.example.com", "gateway.networking.k8s.io"), object("gateway.networking.k8s.io/v1", "GatewayClass", "controllerName: a.example/b"), "warning ",
		},

		"a version that a declared image has":     {keeper("env: [{name: LEDGER_IMAGE, value: 'quay.io/acme/db:2.0-slim'}]") + definitionOf(image), ledger("version: v2.0"), ""},
		"a variable pins the image by digest":     {keeper("env: [{name: RELATED_IMAGE_LEDGER, value: 'quay.io/acme/db@sha256:"+strings.Repeat("a", 64)+"'}]") + definitionOf(image), ledger("version: '2.0'"), ""},
		"the operator has a default image":        {keeper("env: [{name: DEFAULT_IMAGE, value: 'quay.io/acme/db:1'}]") + definitionOf(image), ledger(""), ""},
		"a resource configures the operator":      {keeper("") + definitionOf(image), ledger("") + object("ledger.example.com/v1", "OperatorConfiguration", "docker_image: 'quay.io/acme/db:1'"), ""},
		"the resource names its image":            {keeper("") + definitionOf(image), ledger(named), ""},
		"the definition has a default":            {keeper("") + definitionOf("image: {type: string, default: 'quay.io/acme/db:1'}"), ledger(""), ""},
		"a variable is named like the kind":       {keeper("env: [{name: RELATED_IMAGE_LEDGER, value: 'quay.io/acme/db:1'}]") + definitionOf(image), ledger(""), ""},
		"an image is named like the kind":         {keeper("args: [--default-image, 'quay.io/acme/ledgerd:1']") + definitionOf(image), ledger(""), ""},
		"the definition turns a component off":    {keeper("") + definitionOf(image+", "+strings.Replace(reader, "tolerations", "enabled: {default: false}, tolerations", 1)), ledger(named), ""},
		"the operator names a component's image":  {keeper("env: [{name: READER_IMAGE, value: 'quay.io/acme/db:1'}]") + definitionOf(reader), ledger(""), ""},
		"the start of names, and a default image": {keeper("env: [{name: DEFAULT_IMAGE, value: 'quay.io/acme/db:1'}]") + definitionOf(prefix), ledger(""), ""},
		"a helper is off":                         {keeper("") + definitionOf(exporter), ledger(named + "exporter: {enabled: false}"), ""},
		"a helper is not asked for":               {keeper("") + definitionOf(exporter), ledger(named), ""},
		"a component inherits the image":          {keeper("") + definitionOf(image+", reader: {properties: {"+image+"}}"), ledger(named + "reader: {}"), ""},
		"another name for the same image":         {keeper("") + definitionOf(image+", baseImage: {type: string}"), ledger(named), ""},
		"a container that is only overridden":     {keeper("") + definitionOf(image+", containers: {items: {properties: {"+image+"}}}"), ledger(named + "containers: [{name: a}]"), ""},
		"an operator that cannot start pods":      {running("quay.io/acme/keeper:v2.1", "") + mayCreate("secrets") + definitionOf(image), ledger(""), ""},
		"a machine's image":                       {definitionOf(image), ledger(""), ""},
		"no sign of pods":                         {"", ledger("size: big"), ""},
		"a resource that a controller made":       {"", strings.Replace(ledger("replicas: 3"), "name: one", "ownerReferences: [{}]", 1), ""},
		"a sample":                                {"", object("v1", "ConfigMap", `sample: '{"apiVersion": "a.example/v1", "kind": "A", "spec": {"replicas": 1}}'`), ""},
		"a rule says that it starts nothing":      {"", object("kafka.strimzi.io/v1", "KafkaTopic", "replicas: 3"), ""},
		"a ConfigMap of the operator names it": {
			keeper("envFrom: [{configMapRef: {name: env}}]") + definitionOf(image) + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: env}, data: {LEDGER_IMAGE: 'quay.io/acme/db:1'}}\n",
			ledger(""), "",
		},
		"a catalog of versions names it": {keeper("") + definitionOf(image), ledger("") + object("ledger.example.com/v1", "Version", "image: 'quay.io/acme/ledger:1'"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			_, unaccounted := scanRelease(t, test.rest, test.resources, "")
			var got []string
			for _, u := range unaccounted {
				got = append(got, fmt.Sprint(u.Problem.Severity, " ", u.Problem.Origins[0].Field))
			}
			if strings.Join(got, "; ") != test.want {
				t.Errorf("got %q, want %q: %v", got, test.want, unaccounted)
			}
		})
	}
}

func TestOperands(t *testing.T) {
	const calico, kcp = "operator.tigera.io/v1", "controlplane.cluster.x-k8s.io/v1beta1"
	rule := func(keys string) string { return "[{kind: Ledger, path: spec, " + keys + "}]" }
	mongo := func(registry string) string {
		return running("quay.io/mongodb/mongodb-kubernetes-operator:0.13.0", "env: [{name: MONGODB_IMAGE, value: server}, {name: MONGODB_REPO_URL, value: "+registry+"}]")
	}
	for name, test := range map[string]struct {
		rest, resources, rules string
		// images are the implied ones, missing the repositories that lack a tag, and written is in the rewritten resources.
		// With no written, they must stay as they are.
		images, missing, written string
	}{
		"a default repository and the resource's version": {
			rest: definitionOf("agentRepository: {default: quay.io/acme/agent}, agentVersion: {}"), resources: ledger("agentVersion: '3.1'"),
			images: "quay.io/acme/agent:3.1", written: `{"agentRepository": "m.test/k/acme/agent", agentVersion: '3.1'}`,
		},
		"the resource's repository and a default tag": {
			rest: definitionOf("image: {properties: {repository: {default: quay.io/acme/db}, tag: {default: v4}}}"), resources: ledger("image: {repository: quay.io/own/db}"),
			images: "quay.io/own/db:v4", written: "{image: {repository: m.test/k/own/db}}",
		},
		"defaults within a default": {
			rest: definitionOf("image: {default: {}, properties: {repository: {default: quay.io/acme/db}, tag: {default: v4}}}"), resources: ledger(""),
			images: "quay.io/acme/db:v4",
		},
		"defaults of a part that is not asked for": {
			rest: definitionOf("image: {properties: {repository: {default: quay.io/acme/db}, tag: {default: v4}}}"), resources: ledger(""),
		},
		"a default that is no image": {rest: definitionOf("repo: {default: github.com/acme/db}, version: {}"), resources: ledger("version: v1.2")},

		"a literal, components and the operator's tag": {
			rest: keeper(""), resources: ledger(""), rules: rule(`starts: "{registry|'quay.io'}/acme/{$component}:{$operator.version}", components: [a, b]`),
			images: "quay.io/acme/a:2.1 quay.io/acme/b:2.1", written: `{"registry": "m.test/k"}`,
		},
		"components from the resource": {
			resources: ledger("parts: [c]"), rules: rule(`starts: "quay.io/acme/{$component}:{$var.release}", components: [a], componentsField: parts`),
			images: "quay.io/acme/c:7.0",
		},
		"another object, a flag and a table": {
			rest: keeper("args: [--flavour, slim]") + object("ledger.example.com/v1", "Site", "home: ghcr.io/site"), resources: ledger("size: 1"),
			rules:  rule(`starts: "{$Site/one.spec.home}/db:{$table.db}-{$setting.flavour}", imageField: image, tables: {db: {"v*": old, "v2.*": new}}`),
			images: "ghcr.io/site/db:new-slim", written: `{"image": "m.test/k/site/db:new-slim", size: 1}`,
		},
		"a variable in the resource": {resources: ledger("version: '${release}'"), rules: rule(`starts: "quay.io/acme/db:v{version}"`), images: "quay.io/acme/db:v7.0"},
		"an unknown tag":             {resources: ledger(""), rules: rule(`starts: "quay.io/acme/db:{version}"`), missing: "quay.io/acme/db"},
		"an overridden image":        {resources: ledger("runs: db"), rules: rule(`starts: "quay.io/acme/db:1", imageField: runs`)},
		"conditions": {
			resources: ledger("pools: [{mode: hot, size: a}, {mode: cold, size: b}, {mode: hot, size: c, paused: true}]"),
			rules:     `[{kind: Ledger, path: spec.pools, starts: "quay.io/acme/db:{size}", when: ["mode=warm|h*"], unless: [paused]}]`, images: "quay.io/acme/db:a",
		},
		"the user's rule replaces the built-in ones": {resources: object(calico, "Installation", ""), rules: "[{kind: Installation, path: spec, starts: nothing}]"},

		"Calico": {
			rest:      running("quay.io/tigera/operator:v1.36.5", ""),
			resources: object(calico, "Installation", "flexVolumePath: None, kubeletVolumePluginPath: None, cni: {type: GKE}") + object(calico, "APIServer", ""),
			images:    "docker.io/calico/apiserver:v3.29.2 docker.io/calico/kube-controllers:v3.29.2 docker.io/calico/node:v3.29.2 docker.io/calico/typha:v3.29.2",
			written:   `{"registry": "m.test/k/", flexVolumePath`,
		},
		"a newer Calico": {rest: running("quay.io/tigera/operator:v9.0.0", ""), resources: object(calico, "Goldmane", ""), missing: "quay.io/calico/goldmane"},
		"Elasticsearch": {
			rest:      "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {eck.yaml: 'container-registry: hub.example'}}",
			resources: object("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", "version: 8.17.1"),
			images:    "hub.example/elasticsearch/elasticsearch:8.17.1", written: `"image": "m.test/k/elasticsearch/elasticsearch:8.17.1"`,
		},
		"MongoDB from its own registry": {
			rest: mongo("quay.io/mongodb"), resources: object("mongodbcommunity.mongodb.com/v1", "MongoDBCommunity", "version: 6.0.5"), images: "quay.io/mongodb/server:6.0.5-ubi8",
		},
		"MongoDB from another": {
			rest: mongo("hub.example/db"), resources: object("mongodbcommunity.mongodb.com/v1", "MongoDBCommunity", "version: 6.0.5"), images: "hub.example/db/server:6.0.5",
		},
		"Prometheus": {
			rest: running("quay.io/prometheus-operator/prometheus-operator:v0.85.0", ""), resources: object("monitoring.coreos.com/v1", "Prometheus", "version: 3.1.0, thanos: {}"),
			images: "quay.io/prometheus/prometheus:v3.1.0 quay.io/thanos/thanos:v0.39.2", written: `thanos: {"image": "m.test/k/thanos/thanos:v0.39.2"}`,
		},
		"Cluster API, with two fields to add": {
			resources: object(kcp, "KubeadmControlPlane", "version: v1.34.1, kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {}}, dns: {imageTag: v1.12.1}}}"),
			images: "registry.k8s.io/coredns/coredns:v1.12.1 registry.k8s.io/kube-apiserver:v1.34.1 registry.k8s.io/kube-controller-manager:v1.34.1 " +
				"registry.k8s.io/kube-proxy:v1.34.1 registry.k8s.io/kube-scheduler:v1.34.1",
			missing: "registry.k8s.io/pause", written: `{"imageRepository": "m.test/k", etcd: {external: {}}, dns: {"imageRepository": "m.test/k/coredns", imageTag`,
		},
		"two fields for one empty mapping": {
			resources: ledger(""), rules: `[{kind: Ledger, path: spec, starts: "quay.io/a/a:1", imageField: a}, {kind: Ledger, path: spec, starts: "quay.io/a/b:1", imageField: b}]`,
			images: "quay.io/a/a:1 quay.io/a/b:1", written: `{"a": "m.test/k/a/a:1", "b": "m.test/k/a/b:1", }`,
		},
		"two fields under one missing key": {
			resources: ledger("z: 1"), rules: `[{kind: Ledger, path: spec, starts: "quay.io/a/a:1", imageField: x.a}, {kind: Ledger, path: spec, starts: "quay.io/a/b:1", imageField: x.b}]`,
			images: "quay.io/a/a:1 quay.io/a/b:1",
		},
		"VictoriaMetrics' Alertmanager": {
			rest: running("victoriametrics/operator:v0.68.1", ""), resources: object("operator.victoriametrics.com/v1beta1", "VMAlertmanager", "image: {tag: v0.31.0}"),
			images: "docker.io/prom/alertmanager:v0.31.0 docker.io/victoriametrics/operator:config-reloader-v0.68.1",
		},
		"Trident on Windows": {
			resources: object("trident.netapp.io/v1", "TridentOrchestrator", "windows: true, imageRegistry: a.example, excludeAutosupport: true"),
			missing:   "a.example/csi-provisioner a.example/csi-attacher a.example/csi-resizer a.example/csi-snapshotter a.example/csi-node-driver-registrar a.example/trident a.example/livenessprobe",
		},
		"Talos": {
			resources: "machine: {type: worker}\ncluster: {id: a}\n", missing: "registry.k8s.io/pause ghcr.io/siderolabs/kubelet",
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, unaccounted := scanRelease(t, test.rest, test.resources, test.rules)
			var images, missing []string
			for _, img := range result.Images() {
				if img.Origins[0].Role == payload.RoleImplied && img.Origins[0].Why != "" {
					images = append(images, img.Source.String())
				}
			}
			for _, u := range unaccounted {
				for _, repo := range u.Repositories {
					missing = append(missing, repo.String())
				}
			}
			sameText(t, "the images", strings.Join(images, " "), test.images)
			sameText(t, "the missing repositories", strings.Join(missing, " "), test.missing)

			to := renamer(result, mirrorAt(t, "m.test/k", payload.LayoutPath), payload.PinBoth)
			docs, problems := result.Rewrite(t.Context(), to)
			out := string(docs[0].Data)
			if len(problems)+len(result.Problems()) > 0 || !strings.Contains(out, test.written) || (test.written == "" && out != test.resources) {
				t.Errorf("want %q and no problem, got %v, %v and:\n%s", test.written, result.Problems(), problems, out)
			}
			again, _ := scanRelease(t, test.rest, out, test.rules)
			if twice, _ := again.Rewrite(t.Context(), to); string(twice[0].Data) != out {
				t.Errorf("a second rewrite gives:\n%s", twice[0].Data)
			}
		})
	}
}

func TestOperandThatCannotBeRedirected(t *testing.T) {
	result, _ := scanRelease(t, "", ledger(""), `[{kind: Ledger, path: spec, starts: "quay.io/acme/db:1"}]`)
	_, problems := result.Rewrite(t.Context(), renamer(result, mirrorAt(t, "m.test/k", payload.LayoutFlat), payload.PinTag))
	if len(problems) != 1 || problems[0].Code != scan.CodeNotRewritable {
		t.Errorf("the flat layout renames its tag, and the problems are: %v", problems)
	}
}

// KubeVirt's operator copies what follows the colon in this variable to each of its components.
func TestVariableWithoutRoomForADigest(t *testing.T) {
	const image = "quay.io/kubevirt/virt-operator:v1.6.0"
	result := mustScan(t, file("a.yaml", running(image, "env: [{name: VIRT_OPERATOR_IMAGE, value: '"+image+"'}]")), scan.Options{})
	docs, _ := result.Rewrite(t.Context(), renamer(result, mirrorAt(t, "m.test", payload.LayoutPath), payload.PinBoth))
	if out := string(docs[0].Data); !strings.Contains(out, "value: 'm.test/kubevirt/virt-operator:v1.6.0'") || strings.Count(out, "@sha256") != 1 {
		t.Errorf("only the container's image may have a digest:\n%s", out)
	}
}

func TestUntaggedContainerImageOfAServiceVersion(t *testing.T) {
	const csv = "{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {annotations: {containerImage: %s}}}"
	for image, want := range map[string]string{"quay.io/acme/keeper": "", "quay.io/acme/keeper:v2": "quay.io/acme/keeper:v2\n"} {
		sameText(t, image, names(mustScan(t, file("csv.yaml", fmt.Sprintf(csv, image)), scan.Options{})), want)
	}
}

func TestSettledBy(t *testing.T) {
	_, unknownName := scanRelease(t, keeper("")+definitionOf("image: {type: string}"), ledger("version: '5.2'"), "")
	_, unknownTag := scanRelease(t, keeper(""), ledger(""), `[{kind: Ledger, path: spec, starts: "ghcr.io/x/{$component}:{$unknown}", components: [a, b]}]`)
	if u := unknownName[0]; fmt.Sprint(u.Operators, u.Versions) != "[quay.io/acme/keeper:v2.1] [5.2]" {
		t.Errorf("operators %v and versions %v", u.Operators, u.Versions)
	}
	listed, field := payload.Origin{Role: payload.RoleListed}, payload.Origin{Role: payload.RoleField}
	compiled := payload.Origin{File: "quay.io/acme/keeper:v2.1!/keeper", Role: payload.RoleCompiledIn}
	for _, test := range []struct {
		u      scan.Unaccounted
		names  string
		origin payload.Origin
		want   bool
	}{
		{unknownName[0], "ghcr.io/x/db:1", compiled, true},
		{unknownName[0], "busybox:1", compiled, false},
		{unknownName[0], "ghcr.io/x/db:1", payload.Origin{File: "quay.io/acme/keeper2:1!/a", Role: payload.RoleCompiledIn}, false},
		{unknownName[0], "ghcr.io/x/ledger:1", listed, true},
		{unknownName[0], "quay.io/acme/db:1", listed, true},
		{unknownName[0], "quay.io/acme/keeper:v2.1 ghcr.io/x/db:1", listed, false},
		{unknownName[0], "quay.io/acme/keeper:v2.1", payload.Origin{File: "cluster"}, true},
		{unknownName[0], "ghcr.io/x/db:1", payload.Origin{File: "cluster"}, false},
		{unknownTag[0], "ghcr.io/x/a:1 ghcr.io/x/b:1", listed, true},
		{unknownTag[0], "ghcr.io/x/a:1", compiled, false},
		{unknownTag[0], "ghcr.io/x/a:1 ghcr.io/x/b:1", field, false},
	} {
		var images []payload.Image
		for name := range strings.FieldsSeq(test.names) {
			ref, err := payload.ParseRef(name)
			if err != nil {
				t.Fatal(err)
			}
			images = append(images, payload.Image{Source: ref, Origins: []payload.Origin{test.origin}})
		}
		if got := test.u.SettledBy(images); got != test.want {
			t.Errorf("%s from %+v: settled is %v for %v", test.names, test.origin, got, test.u.Problem)
		}
	}
}

// A rule says whose pods an image is for, so it does not stand in for another kind's.
func TestARulesImageIsNotAPeers(t *testing.T) {
	_, unaccounted := scanRelease(t, keeper("")+definitionOf("image: {type: string}"), ledger("")+object("ledger.example.com/v1", "Auditor", ""),
		`[{kind: Auditor, path: spec, starts: "quay.io/acme/ledger-auditor:1"}]`)
	if len(unaccounted) != 1 || unaccounted[0].Kind != "Ledger" || unaccounted[0].Problem.Severity != payload.Finding {
		t.Errorf("want a finding for the Ledger, got %v", unaccounted)
	}
}

func TestStartsIsValidated(t *testing.T) {
	for keys, want := range map[string]string{
		`starts: quay.io/a/b`:                   "an image name with a tag",
		`starts: "a/b:{$operator.colour}"`:      "an image name with a tag",
		`starts: "a/{$component}:1"`:            "go together",
		`starts: "a/b:{$table.b}"`:              `"tables" has no b`,
		`starts: "a/b:1", is: image`:            "cannot be combined",
		`starts: "a/b:1", when: ["a b"]`:        "condition",
		`starts: "a/b:1", imageField: "$var.a"`: "imageField",
		`starts: nothing, unless: [a]`:          "the opposite condition",
		`is: image, components: [a]`:            `need the key "starts"`,
		`starts: unknown, path: "**.a"`:         "write out each key",
	} {
		rule := payload.Rule{Path: "spec"}
		if err := yaml.UnmarshalStrict([]byte("{"+keys+"}"), &rule); err != nil {
			t.Fatal(err)
		}
		if err := rule.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", keys, err, want)
		}
	}
}
