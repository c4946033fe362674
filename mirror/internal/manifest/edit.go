package manifest

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Trim returns the index with only the given children. Locks record the digest of the result and
// rebuild it from upstream's index, so the encoding must never change.
func Trim(index []byte, keep []digest.Digest) ([]byte, error) {
	all, err := readList(index, "manifests")
	if err != nil {
		return nil, err
	}
	kept := map[digest.Digest]bool{}
	for _, d := range keep {
		kept[d] = true
	}
	dropped := func(e entry) bool { return !kept[e.Digest] }
	return replaceList(index, "manifests", slices.DeleteFunc(all, dropped))
}

// Union returns a manifest with the layers of both ours and theirs, which are lists of signatures or
// attestations. Where one of them already has all, it is returned unchanged; theirs, if both do.
func Union(ours, theirs []byte) ([]byte, error) {
	ourLayers, ourErr := readList(ours, "layers")
	theirLayers, theirErr := readList(theirs, "layers")
	if err := errors.Join(ourErr, theirErr); err != nil {
		return nil, err
	}
	onlyOurs := without(ourLayers, theirLayers)
	switch {
	case len(onlyOurs) == 0:
		return theirs, nil
	case len(without(theirLayers, ourLayers)) == 0:
		return ours, nil
	}
	return replaceList(ours, "layers", append(theirLayers, onlyOurs...))
}

// An entry is a descriptor with its own bytes, so that fields unknown here survive.
type entry struct {
	ocispec.Descriptor
	raw json.RawMessage
}

// without compares annotations too: signatures by different keys share a layer and differ only there.
func without(list, remove []entry) []entry {
	return slices.DeleteFunc(slices.Clone(list), func(a entry) bool {
		return slices.ContainsFunc(remove, func(b entry) bool { return a.Digest == b.Digest && maps.Equal(a.Annotations, b.Annotations) })
	})
}

func readList(body []byte, field string) ([]entry, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil || fields[field] == nil {
		return nil, err
	}
	var raws []json.RawMessage
	if err := json.Unmarshal(fields[field], &raws); err != nil {
		return nil, err
	}
	list := make([]entry, len(raws))
	for i, raw := range raws {
		list[i].raw = raw
		if err := json.Unmarshal(raw, &list[i].Descriptor); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func replaceList(body []byte, field string, list []entry) ([]byte, error) {
	var fields map[string]json.RawMessage
	err := json.Unmarshal(body, &fields)
	if err != nil {
		return nil, err
	}
	raws := make([]json.RawMessage, len(list))
	for i, e := range list {
		raws[i] = e.raw
	}
	if fields[field], err = json.Marshal(raws); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}
