package emit

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/relmirror/relmirror/payload"
)

// mapping writes this run's copies as "oc image mirror -f" reads them. That command refuses a target with
// a digest and a target that appears twice, so each line has a tag of its own: the image's readable tags,
// or its keep tag where it has none to itself.
func mapping(p *plan, out *output) {
	var text bytes.Buffer
	sources := map[payload.Ref]payload.Ref{} // by target
	add := func(source, target payload.Ref) (listed bool) {
		if have, taken := sources[target]; taken {
			return have == source
		}
		sources[target] = source
		fmt.Fprintf(&text, "%s=%s\n", source, target)
		return true
	}
	m := p.locks[0].Placement.Mirror
	for img, t := range pulled(p.locks[0]) {
		source := upstreamName(img)
		listed := false
		for _, tag := range t.Tags {
			listed = add(source, payload.Ref{Repo: t.Repo, Tag: tag.Name}) || listed
		}
		if !listed && source.Digest != "" {
			add(source, payload.Ref{Repo: t.Repo, Tag: m.KeepTag(img.Source.Repo, source.Digest).String()})
		}
	}
	out.file("mapping.txt", text.Bytes())
}

// upstreamName returns where img's content is read, by digest alone if that is known. A trimmed index or a
// filtered catalog does not exist upstream, so its name is that of the whole.
func upstreamName(img payload.Image) payload.Ref {
	name := cmp.Or(img.From, img.Source)
	if d := cmp.Or(img.UpstreamDigest, img.Digest, name.Digest); d != "" {
		return payload.Ref{Repo: name.Repo, Digest: d}
	}
	return name
}
