package follow_test

import (
	"strings"
	"testing"

	"github.com/relmirror/relmirror/mirror/release/internal/source/follow"
)

func TestFollowSelects(t *testing.T) {
	tags := strings.Fields("latest 20260101 v1.9.0 v1.10.0 v1.10.1 v2.0.0-rc.1 v2.0.0 1.9.0-alpine 1.10.0-alpine build-9 build-10 sha256-" + strings.Repeat("a", 64) + ".sig")
	for want, f := range map[string]follow.Rule{
		"v1.10.1 v1.10.0 v1.9.0": {Range: "1.x"},
		"v2.0.0 v1.10.1":         {Range: "*", Newest: 2},
		"v2.0.0 v2.0.0-rc.1":     {Range: ">=2.0.0-0"},
		"1.10.0-alpine":          {Range: ">=1.10", Pattern: `(.*)-alpine`},
		"v1.10.1 v1.10.0":        {Range: ">=1.10", Pattern: `v1\.(9|10)\.\d+`},
		"v2.0.0":                 {Pattern: `v\d+\.(0|9)\.\d+(-rc\.\d+)?`, Newest: 1},
		"v2.0.0-rc.1":            {Range: "2.0.0-rc.1", Pattern: `v[\d.]+(-rc\.\d+)?`},
		"build-10":               {Pattern: `build-\d+`, Newest: 1},
		"20260101":               {Pattern: `\d{8}|s.*`},
		"":                       {Pattern: "test"},
	} {
		if got, err := f.Select(tags); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%+v: got %v, %v; want %s", f, got, err, want)
		}
	}
}
