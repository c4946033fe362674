package registry

import (
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

func serveTags(w http.ResponseWriter, r *http.Request, repo *repository, name string) {
	if tags, ok := page(w, r, maps.Keys(repo.tags)); ok {
		reply(w, http.StatusOK, "application/json", struct {
			Name string   `json:"name"`
			Tags []string `json:"tags"`
		}{name, tags})
	}
}

func (h *handler) serveCatalog(w http.ResponseWriter, r *http.Request) {
	if paths, ok := page(w, r, maps.Keys(h.names.mirrored)); ok {
		reply(w, http.StatusOK, "application/json", map[string][]string{"repositories": paths})
	}
}

// page returns the part of a list that "n" and "last" select, and links to the next. It answers a bad request itself.
func page(w http.ResponseWriter, r *http.Request, items iter.Seq[string]) ([]string, bool) {
	query := r.URL.Query()
	list := slices.DeleteFunc(slices.AppendSeq([]string{}, items), func(item string) bool { return item <= query.Get("last") })
	slices.Sort(list)
	if !query.Has("n") {
		return list, true
	}
	n, err := strconv.Atoi(query.Get("n"))
	if err != nil || n < 0 {
		refuse(w, http.StatusBadRequest, "PAGINATION_NUMBER_INVALID", "n must be a whole number")
		return nil, false
	}
	if 0 < n && n < len(list) {
		query.Set("last", list[n-1])
		w.Header().Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, r.URL.EscapedPath(), query.Encode()))
	}
	return list[:min(n, len(list))], true
}

func serveReferrers(w http.ResponseWriter, r *http.Request, repo *repository, reference string) {
	subject, err := digest.Parse(reference)
	if err != nil {
		refuse(w, http.StatusBadRequest, "DIGEST_INVALID", "not a digest")
		return
	}
	referrers := append([]ocispec.Descriptor{}, repo.referrers[subject]...)
	if wanted := r.URL.Query().Get("artifactType"); wanted != "" {
		w.Header().Set("OCI-Filters-Applied", "artifactType")
		referrers = slices.DeleteFunc(referrers, func(d ocispec.Descriptor) bool { return d.ArtifactType != wanted })
	}
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: referrers}
	reply(w, http.StatusOK, ocispec.MediaTypeImageIndex, index)
}
