//go:build e2e && linux

package cluster

import (
	"regexp"
	"strings"
	"testing"
)

// audit runs audit --cluster, and returns the rows of its tables without their headings.
func (s *site) audit(t *testing.T, code int, args ...string) []string {
	t.Helper()
	result := s.user.Run(append([]string{"audit", "--cluster", "--lock", "out/lock.json", "--check-mirror"}, args...)...)
	if result.Code != code {
		t.Fatalf("want exit code %d: %s", code, result)
	}
	t.Log(result)
	return regexp.MustCompile(`(?m)^[a-z].*`).FindAllString(result.Stdout, -1)
}

// auditPasses wants no drift from the manifests that were applied, and each of their images in one state.
func (s *site) auditPasses(t *testing.T, manifests, state string) {
	rows := s.audit(t, 0, "--against", manifests)
	if len(rows) != 5 {
		t.Errorf("want a row for each of the 5 images, got %d", len(rows))
	}
	for _, row := range rows {
		if !strings.HasPrefix(row, state+" ") {
			t.Errorf("want %s: %s", state, row)
		}
	}
}

// auditNamesPlantedPod plants an image that the mirror lacks, on a host that is redirected. The pull must
// fail there, and not fall back to upstream.
func (s *site) auditNamesPlantedPod(t *testing.T) {
	const image = "quay.io/stray/debug:1"
	s.run(t, "planted", image)
	s.Await(t, func(reason string) bool { return reason == "ErrImagePull" || reason == "ImagePullBackOff" },
		"get", "pod/planted", "-o", "jsonpath={.status.containerStatuses[0].state.waiting.reason}")
	first := regexp.MustCompile(`^upstream +` + image + ` +(ErrImagePull|ImagePullBackOff) +\S*[Pp]od\b.*\bplanted\b`)
	if rows := s.audit(t, 3); len(rows) == 0 || !first.MatchString(rows[0]) {
		t.Errorf("want the first row to match %s", first)
	}
	s.MustKubectl(t, "", "delete", "pod/planted")
}

// auditNamesRemovedField removes an explicit false, which differs from an absent field.
func (s *site) auditNamesRemovedField(t *testing.T) {
	// Paused, so that no new pod starts.
	s.MustKubectl(t, "", "patch", "deployment/cache-operator", "--patch",
		`{"spec": {"paused": true, "template": {"spec": {"shareProcessNamespace": null}}}}`)
	drift := regexp.MustCompile(`cache-operator +\S*spec\.template\.spec\.shareProcessNamespace +false`)
	if rows := s.audit(t, 3, "--against", "release"); len(rows) != 6 || !drift.MatchString(rows[5]) {
		t.Errorf("want the 5 images, and one row that matches %s", drift)
	}
}
