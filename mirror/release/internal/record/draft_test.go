package record

import (
	"testing"

	"github.com/relmirror/relmirror/payload"
)

func TestARecordWithoutFollowedFilesMatchesItsRerun(t *testing.T) {
	draftOf := func(build, followed string) draft {
		sources := &payload.Sources{Builds: []payload.Document{{Path: "kustomized.yaml", Data: []byte(build)}}}
		if followed != "" {
			sources.Followed = []payload.Document{{Path: "tree/pod.yaml", Data: []byte(followed)}}
		}
		d, err := newDraft(&payload.Lock{Placement: &payload.Placement{}}, sources)
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	rerun := draftOf("a", "x")
	for published, want := range map[[2]string]bool{{"a", "x"}: true, {"a", ""}: true, {"b", ""}: false, {"a", "y"}: false} {
		if got := rerun.matches(&Record{content: draftOf(published[0], published[1]).content}); got != want {
			t.Errorf("published with %q: got %t", published, got)
		}
	}
}
