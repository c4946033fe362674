package audit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
	"github.com/relmirror/relmirror/rewrite"
)

// The comparison and the built-in schemas meet only here.
func TestDriftOfAPodSpec(t *testing.T) {
	pod := func(spec string) payload.Object {
		text := fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {%s}}", spec)
		objects, problems := cluster.Objects(payload.Document{Data: []byte(text)})
		if len(problems) > 0 {
			t.Fatal(problems)
		}
		return objects[0]
	}
	in := func(fields string) string { return "containers: [{name: c, " + fields + "}]" }
	const c = "spec.containers[name=c]"
	for _, test := range []struct{ previous, manifest, live, want string }{
		{"", "shareProcessNamespace: false", "", "lacks spec.shareProcessNamespace"},
		{"", "shareProcessNamespace: false", "shareProcessNamespace: true", "differs spec.shareProcessNamespace"},
		{"", "hostNetwork: false, nodeSelector: {}, volumes: [], hostname: null", "", ""},
		{"", "hostNetwork: false", "hostNetwork: true", "differs spec.hostNetwork"},
		{"", `dnsPolicy: ""`, "dnsPolicy: ClusterFirst", ""},
		{"", `nodeSelector: {a.test/b: ""}`, "", `lacks spec.nodeSelector["a.test/b"]`},
		{"", "securityContext: {runAsUser: 0}", "", "lacks spec.securityContext.runAsUser"},
		{"", "volumes: [{name: v, emptyDir: {}}]", "volumes: [{name: v, hostPath: {path: /}}]", "lacks spec.volumes[name=v].emptyDir"},
		{"", "containers: [{name: a}, {name: b}]", "containers: [{name: sidecar}, {name: b}, {name: a}]", ""},
		{"", in("image: a"), "containers: [{name: other, image: a}]", "lacks " + c},
		{"", in("args: [a, b]"), in("args: [b, a]"), "differs " + c + ".args[0], differs " + c + ".args[1]"},
		{"", in("args: [a]"), in("args: [a, b]"), "differs " + c + ".args"},
		{"", in("ports: [{containerPort: 53}]"), in("ports: [{containerPort: 53, protocol: UDP}]"), "lacks " + c + ".ports[containerPort=53]"},
		{"", in("env: [{name: A, value: x}, {name: A, value: z}]"), in("env: [{name: A, value: x}, {name: A, value: z}]"), ""},
		{"", in(`env: [{name: A, value: ""}]`), in("env: [{name: A, value: x}]"), "differs " + c + ".env[name=A].value"},
		{"", in(`env: [{name: A, value: 1000m}]`), in(`env: [{name: A, value: "1"}]`), "differs " + c + ".env[name=A].value"},
		{"", in("resources: {limits: {cpu: 1000m, memory: 1073741824}}"), in(`resources: {limits: {cpu: "1", memory: 1Gi}}`), ""},
		{"", in("resources: {limits: {memory: 1G}}"), in("resources: {limits: {memory: 1Gi}}"), "differs " + c + ".resources.limits.memory"},

		{"shareProcessNamespace: true", "", "shareProcessNamespace: true", "kept spec.shareProcessNamespace"},
		{"shareProcessNamespace: false", "", "shareProcessNamespace: false", "kept spec.shareProcessNamespace"},
		{"shareProcessNamespace: true", "", "", ""},
		{"dnsPolicy: ClusterFirst", "", "dnsPolicy: ClusterFirst", ""},
		{"serviceAccount: a", "serviceAccountName: a", "serviceAccount: a, serviceAccountName: a", ""},
		{"serviceAccount: a", "", "serviceAccount: a, serviceAccountName: a", "kept spec.serviceAccount"},
		{in("imagePullPolicy: Always"), in("image: a"), in("image: a, imagePullPolicy: Always"), ""},
		{in("imagePullPolicy: Always"), in(`image: "a:1"`), in(`image: "a:1", imagePullPolicy: Always`), "kept " + c + ".imagePullPolicy"},
		{"dnsPolicy: Default", "", "dnsPolicy: Default", "kept spec.dnsPolicy"},
		{"securityContext: {runAsUser: 1}", "", "securityContext: {}", ""},
		{in("env: [{name: A}, {name: B}]"), in("env: [{name: B}]"), in("env: [{name: B}, {name: A}]"), "kept " + c + ".env[name=A]"},
		{in("args: [a]"), in("image: a"), in("image: a, args: [a]"), "kept " + c + ".args"},
	} {
		manifest := pod(test.manifest)
		differences, err := rewrite.Drift(manifest, pod(test.previous), pod(test.live), new(cluster.Schemas).Of(manifest))
		var found []string
		for _, d := range differences {
			found = append(found, string(d.Change)+" "+d.Field)
		}
		if got := strings.Join(found, ", "); err != nil || got != test.want {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}
