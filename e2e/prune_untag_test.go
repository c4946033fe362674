package e2e

import (
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// placeholder is what a tag names while a prune takes it off, where tags cannot be deleted. It is a stored format.
var placeholder = digest.FromString(
	`{"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json","manifests":[],"annotations":{"io.relmirror.placeholder":"1"}}`)

// newHistoryWithoutTagDeletion is on a registry that, like distribution 2.8, deletes only whole manifests.
func newHistoryWithoutTagDeletion(t *testing.T) *history {
	h := newHistory(t)
	byTag := lab.Match(func(r lab.Request) bool {
		return r.Method == http.MethodDelete && digest.Digest(path.Base(r.URI)).Validate() != nil
	})
	h.mirror.Inject(byTag, lab.Refuse(http.StatusMethodNotAllowed, "UNSUPPORTED"))
	return h
}

func TestPruneFreesWhatTwoNamesSharedWhereTagsCannotBeDeleted(t *testing.T) {
	t.Parallel()
	h := newHistoryWithoutTagDeletion(t)
	h.publish("red", h.put("web", "1", "same"), "web:1")
	h.publish("blue", h.put("web", "stable", "same"), "web:stable")
	h.publish("red", h.put("web", "2", "red"), "web:2")
	h.prune("red", 1)
	h.user.Want(0, "verify", "--lock", records+":blue_2")
	h.publish("blue", h.put("web", "3", "blue"), "web:3")
	h.prune("blue", 1)
	h.check(true)
	if tags := h.recordTags(); len(tags) != 4 {
		t.Errorf("want the tags of two records, got %v", tags)
	}
}

func TestATagLeftOnThePlaceholderFailsSyncsUntilPruned(t *testing.T) {
	t.Parallel()
	h := newHistoryWithoutTagDeletion(t)
	shared := h.put("web", "1", "same")
	h.publish("red", shared, "web:1")
	h.publish("blue", shared, "web:1")
	h.publish("red", h.put("web", "2", "new"), "web:2")
	h.mirror.Inject(lab.Is(http.MethodDelete, lab.KindManifest).About(placeholder.String()).First(1), lab.Refuse(http.StatusConflict, "CONFLICT"))
	h.user.Want(1, pruneArgs("red", 1)...)
	args := h.syncArgs("red", "web:1")
	if result := h.user.Want(1, args...); !strings.Contains(result.Stderr, "a prune has begun to delete") {
		t.Error(result)
	}
	h.prune("red", 2)
	h.releases["red"] = h.releases["red"][1:]
	h.user.Want(0, args...)
	h.published("red", shared)
	h.user.Want(0, "verify", "--lock", records+":red_4")
	if h.mirror.Digest("mirror.test/shop/web@"+placeholder.String()) != "" {
		t.Error("the placeholder is still there")
	}
}

func TestPruneWhereTagsCanBeNeitherDeletedNorMoved(t *testing.T) {
	t.Parallel()
	h := newHistoryWithoutTagDeletion(t)
	h.mirror.Inject(func(r lab.Request) bool {
		return r.Method == http.MethodPut && r.Kind == lab.KindManifest && !strings.Contains(r.Reference, ":") &&
			h.mirror.Digest("mirror.test/"+r.Repository+":"+r.Reference) != ""
	}, lab.Refuse(http.StatusBadRequest, "TAG_INVALID"))
	h.publish("red", h.put("web", "1", "same"), "web:1")
	h.publish("red", h.put("web", "2", "same"), "web:2")
	h.prune("red", 1)
	h.check(true)
	h.publish("red", h.put("web", "3", "other"), "web:3")
	h.prune("red", 1)
	h.check(true)
}
