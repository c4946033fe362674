package attached

import "testing"

func TestUnwrap(t *testing.T) {
	for name, tc := range map[string]struct{ in, want, extension string }{
		"bare":            {`{"bomFormat":"CycloneDX"}`, `{"bomFormat":"CycloneDX"}`, ".cdx.json"},
		"BuildKit":        {`{"predicateType":"https://spdx.dev/Document","predicate":{"spdxVersion":"SPDX-2.3"}}`, `{"spdxVersion":"SPDX-2.3"}`, ".spdx.json"},
		"tag-value":       {`{"predicateType":"https://spdx.dev/Document","predicate":"SPDXVersion: SPDX-2.2\n"}`, "SPDXVersion: SPDX-2.2\n", ".spdx"},
		"cosign 1":        {`{"predicateType":"https://spdx.dev/Document","predicate":{"Data":{"spdxVersion":"SPDX-2.2"}}}`, `{"spdxVersion":"SPDX-2.2"}`, ".spdx.json"},
		"XML":             {`<bom xmlns="http://cyclonedx.org/schema/bom/1.4"/>`, `<bom xmlns="http://cyclonedx.org/schema/bom/1.4"/>`, ".cdx.xml"},
		"an unknown form": {"packages", "packages", ".sbom"},
	} {
		if got := Unwrap([]byte(tc.in)); string(got) != tc.want || Extension(got) != tc.extension {
			t.Errorf("%s: got %q as %s", name, got, Extension(got))
		}
	}
}
