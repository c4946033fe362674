package object

import "testing"

func TestKeepVariables(t *testing.T) {
	for _, c := range []struct{ source, old, changed, want string }{
		{"quay.io/web:${TAG}", "quay.io/web:2", "m.test/web:2", "m.test/web:${TAG}"},
		{"web:${TAG:=1}", "web:2", "m.test/library/web:2", "m.test/library/web:${TAG:=1}"},
		{"${REGISTRY}/web:${TAG}", "quay.io/web:2", "m.test/k8s/web:2", "m.test/k8s/web:${TAG}"},
		{"quay.io/${TEAM}/web:1", "quay.io/a/web:1", "m.test/a/web:1", "m.test/${TEAM}/web:1"},
		{"${IMAGE}", "quay.io/web:2", "m.test/web:2", "${IMAGE}"},
		{"${IMAGE:=quay.io/web:2}", "quay.io/web:2", "m.test/web:2", "${IMAGE:=m.test/web:2}"},
	} {
		if got := KeepVariables(c.source, c.old, c.changed); got != c.want {
			t.Errorf("%s: got %s, want %s", c.source, got, c.want)
		}
	}
}
