package proof

import (
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// prefixKeys end the names of fields that hold the start of an image's name.
var prefixKeys = []string{"registry", "repository", "repo", "hub"}

// complete joins a hit that is only a host or namespace with the fields beside it, as in
// "registry: quay.io" with "repository: acme/app". It reports whether they make a known repository.
func (k *known) complete(h hit, text string, p place) (hit, bool) {
	field := p.innermost()
	key, prefix := strings.ToLower(field.key), strings.TrimSuffix(text[h.start:h.end], "/")
	if strings.TrimSuffix(field.value, "/") != prefix || !slices.ContainsFunc(prefixKeys, func(end string) bool { return strings.HasSuffix(key, end) }) {
		return h, false
	}
	m := field.parent
	for _, rest := range []string{m.repository + "/" + m.image, m.repository, m.image, m.name} {
		if ref, err := payload.ParseRef(prefix + "/" + rest); err == nil && k.repos[canonical(ref.Repo)] {
			h.ref.Repo = ref.Repo
			return h, true
		}
	}
	return h, false
}
