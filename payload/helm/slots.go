package helm

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// A slot is a value, or a word in one, that may be part of a reference.
type slot struct {
	path valuePath
	// text is what it holds now: nothing, for a value that is empty or missing.
	text string
	// offset is where text starts in the value.
	offset int
	// guessed is set for one of the usual keys that neither the values nor a template has at this path.
	guessed bool
}

// nameAndVersion splits the text before the tag or digest that it ends with, if any.
func (s *slot) nameAndVersion() (name, version string) {
	name, _, _ = strings.Cut(s.text, "@")
	colon := strings.LastIndex(name, ":")
	isPort := hostAndPort.MatchString(name) && registryKey.MatchString(s.path.key())
	if colon > strings.LastIndex(name, "/") && !isPort {
		name = name[:colon]
	}
	return name, s.text[len(name):]
}

var (
	hostAndPort = regexp.MustCompile(`^[^/]+:\d+$`)
	word        = regexp.MustCompile(`\w[\w./:@-]*`)
	identifier  = regexp.MustCompile(`\w+`)
	valuesChain = regexp.MustCompile(`\.Values((?:\.\w+)+)`)

	registryKey = regexp.MustCompile(`(?i)(registry|registry_?(override|prefix|url|host)|hub|image_?prefix|repo(sitory)?_?prefix)$`)
	nameKey     = regexp.MustCompile(`(?i)(repo|repository|image|image_?name|image_?override|^override|^full_?image\w*|^name)$`)
	tagKey      = regexp.MustCompile(`(?i)(tag|tag_?override|version)$`)
	digestKey   = regexp.MustCompile(`(?i)(digest\w*|sha|sha256|shasum)$`)
	switchKey   = regexp.MustCompile(`(?i)^(use|enable|pin)\w*(digests?|sha)$`)
	imageWords  = regexp.MustCompile(`(?i)image|repo|registry|hub`)
	partWords   = regexp.MustCompile(`(?i)^(name|namespace|org|organi[sz]ation|project|owner|prefix|component)$`)
)

// usualKeys are tried in each table about an image that lacks them, if a template has the word.
var usualKeys = []string{"registry", "repository", "tag", "digest", "sha", "sha256"}

// candidates are the chart's values that may hold part of a reference, grouped by that part. They are chosen generously by
// key and text, and probing then shows which of them do.
type candidates struct {
	names      []*slot // hold a piece of a rendered name, and perhaps its version
	registries []*slot // empty, and named like the start of a name
	overrides  []*slot // empty, and named like a whole name
	tags       []*slot
	digests    []*slot
	switches   []valuePath // off, and named like "use the digest"
	words      map[string]bool

	repoNames string // every way to write the rendered repositories, each between line feeds
	rendered  map[string]bool
}

func findCandidates(r *renderer, effective table, refs []payload.Ref) *candidates {
	s := &candidates{words: map[string]bool{}, rendered: map[string]bool{}, repoNames: repoNamesOf(refs)}
	for _, ref := range refs {
		s.rendered[ref.Tag] = true
	}
	empty := s.readCharts(r)
	guessed := map[string]bool{}
	walk(nil, effective, func(path valuePath, value any) {
		if len(path) == 0 {
			return
		}
		switch value := value.(type) {
		case table:
			for _, key := range usualKeys {
				if id := path.child(key).id(); s.words[key] && isAboutImage(path, value) && empty[id] == nil {
					empty[id], guessed[id] = path.child(key), value[key] == nil
				}
			}
		case bool:
			if !value && switchKey.MatchString(path.key()) {
				s.switches = append(s.switches, path)
			}
		case string, float64, int64:
			empty[path.id()] = path
			s.addFilled(path, fmt.Sprint(value))
		}
	})
	for _, id := range slices.Sorted(maps.Keys(empty)) {
		if path := empty[id]; isUnset(path, effective) && !leadsToAnother(id, empty) {
			s.addEmpty(&slot{path: path, guessed: guessed[id]}, effective)
		}
	}
	return s
}

func repoNamesOf(refs []payload.Ref) string {
	var names []string
	for _, ref := range refs {
		names = append(names, ref.Repo.String())
		if ref.Repo.Host == payload.DockerHub {
			short := strings.TrimPrefix(ref.Repo.Path, "library/")
			names = append(names, "docker.io/"+short, "index.docker.io/"+short, "index."+ref.Repo.String())
		}
	}
	slices.Sort(names)
	return "\n/" + strings.Join(slices.Compact(names), "/\n/") + "/\n"
}

// readCharts notes the words in the templates. It returns the values that the charts know of and may
// leave unset: those that a template names in full, and those that default to null.
func (s *candidates) readCharts(r *renderer) map[string]valuePath {
	named := map[string]valuePath{}
	for c, scope := range r.charts() {
		walk(scope, unwrap(c.Values, wrapperOf(c)), func(path valuePath, value any) {
			if value == nil && len(path) > 0 { // Helm drops these before the templates see them.
				named[path.id()] = path
			}
		})
		if c.Metadata.Type == "library" && len(scope) > 0 {
			scope = scope.parent() // Its templates run with the values of the chart that calls them.
		}
		for _, file := range c.Templates {
			text := string(file.Data)
			for _, name := range identifier.FindAllString(text, -1) {
				s.words[name] = true
			}
			for _, chain := range valuesChain.FindAllStringSubmatch(text, -1) {
				path := slices.Concat(scope, strings.Split(chain[1][1:], "."))
				named[path.id()] = path
			}
		}
	}
	return named
}

func isAboutImage(path valuePath, t table) bool {
	_, hasRepository := t["repository"].(string)
	_, hasImage := t["image"].(string)
	return hasRepository || hasImage || strings.HasSuffix(strings.ToLower(path.key()), "image")
}

// isUnset reports whether path holds nothing, and can be set without replacing anything on the way.
func isUnset(path valuePath, effective table) bool {
	for end := range path {
		switch path[:end].in(effective).(type) {
		case table, []any, nil:
		default:
			return false
		}
	}
	value := path.in(effective)
	return value == nil || value == ""
}

// leadsToAnother reports whether a missing value must be a table, because a key such as "tag" below it is also in paths.
func leadsToAnother(id string, paths map[string]valuePath) bool {
	return slices.ContainsFunc(usualKeys, func(key string) bool { return paths[paths[id].child(key).id()] != nil })
}

func (s *candidates) addEmpty(empty *slot, effective table) {
	path, key := empty.path, empty.path.key()
	siblings, _ := path.parent().in(effective).(table)
	inImage := len(path) > 1 && isAboutImage(path.parent(), siblings)
	named := inImage || imageWords.MatchString(key)
	switch {
	case switchKey.MatchString(key):
		s.switches = append(s.switches, path)
	case registryKey.MatchString(key):
		s.registries = append(s.registries, empty)
	case digestKey.MatchString(key):
		s.digests = append(s.digests, empty)
	case tagKey.MatchString(key) && (named || strings.HasSuffix(strings.ToLower(key), "tag")):
		s.tags = append(s.tags, empty)
	case nameKey.MatchString(key) && named:
		s.overrides = append(s.overrides, empty)
	}
}

func (s *candidates) addFilled(path valuePath, value string) {
	if value == "" {
		return
	}
	key := path.key()
	tag, _, _ := strings.Cut(value, "@")
	switch {
	case digestKey.MatchString(key):
		s.digests = append(s.digests, &slot{path: path, text: value})
	case tagKey.MatchString(key) && s.isInTag(tag), s.rendered[tag] && imageWords.MatchString(path.id()) && !nameKey.MatchString(key):
		s.tags = append(s.tags, &slot{path: path, text: value})
	default:
		s.addNames(path, value)
	}
}

func (s *candidates) isInTag(text string) bool {
	for tag := range s.rendered {
		if strings.Contains(tag, strings.TrimPrefix(text, "v")) {
			return true
		}
	}
	return false
}

// addNames adds each word of value that is a piece of a rendered name. A plain word counts only as
// the whole value of a key that suggests an image.
func (s *candidates) addNames(path valuePath, value string) {
	for _, span := range word.FindAllStringIndex(value, -1) {
		candidate := &slot{path: path, text: value[span[0]:span[1]], offset: span[0]}
		if scheme, rest, found := strings.Cut(candidate.text, "://"); found {
			candidate.text, candidate.offset = rest, candidate.offset+len(scheme+"://")
		}
		name, _ := candidate.nameAndVersion()
		name = "/" + strings.ToLower(strings.TrimSuffix(name, "/"))
		if !strings.Contains(s.repoNames, name+"/") && !strings.Contains(s.repoNames, name+"-") {
			continue
		}
		suggested := imageWords.MatchString(path.id()) || partWords.MatchString(path.key())
		if strings.ContainsAny(strings.TrimSuffix(candidate.text, ":"), "/.:") || (suggested && candidate.text == value) {
			s.names = append(s.names, candidate)
		}
	}
}

// switchesFor returns the switches that stand beside a digest.
func (s *candidates) switchesFor(digest *slot) []valuePath {
	var beside []valuePath
	for _, path := range s.switches {
		if slices.Equal(path.parent(), digest.path.parent()) {
			beside = append(beside, path)
		}
	}
	return beside
}
