package find

import (
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
)

// newTexts returns the text that each segment must have for all of them to name target. Fixed segments keep theirs.
func (s segments) newTexts(target payload.Ref) ([]string, bool) {
	old := shape.Cut(s.String())
	names, versions := s.cutAt(len(old.Name))
	if !s.distributeName(names, target.Repo.String()) {
		return nil, false
	}
	version := ""
	if target.Tag != "" && (old.Versioned() || target.Tag != "latest" || target.Digest != "") {
		version = ":" + target.Tag
	}
	if target.Digest != "" {
		version += "@" + target.Digest.String()
	}
	if len(s) == 1 {
		versions[0] = version
	} else if !s.distributeVersion(versions, version) {
		return nil, false
	}
	texts := make([]string, len(s))
	for i := range s {
		if texts[i] = names[i] + versions[i]; s[i].fixed() && texts[i] != s[i].text {
			return nil, false
		}
	}
	got, err := payload.ParseRef(strings.Join(texts, ""))
	return texts, err == nil && got == target
}

// cutAt returns the share of each segment that lies before an offset in the whole, and the share after it.
func (s segments) cutAt(offset int) (before, after []string) {
	before, after = make([]string, len(s)), make([]string, len(s))
	for i, p := range s {
		n := min(max(offset, 0), len(p.text))
		before[i], after[i] = p.text[:n], p.text[n:]
		offset -= len(p.text)
	}
	return before, after
}

// distributeName distributes a name over the segments from the right. Each keeps its text if it can, and the
// first takes what is left, so a registry that several images share gets the same value from all.
func (s segments) distributeName(names []string, name string) bool {
	onHub := strings.HasSuffix(strings.TrimSuffix(names[0], "/"), payload.DockerHub)
	for i := len(names) - 1; i > 0; i-- {
		old := names[i]
		rest, kept := strings.CutSuffix(name, old)
		startsPart := strings.HasSuffix(names[i-1], "/")
		switch {
		case old == "":
			continue
		case kept && rest != "" && (!startsPart || strings.HasSuffix(rest, "/")):
			name = rest
		case s[i].fixed():
			return false
		default:
			cut := strings.LastIndexByte(strings.TrimSuffix(name, "/"), '/')
			if !strings.HasPrefix(old, "/") {
				cut++
			}
			if cut <= 0 {
				return false
			}
			name, names[i] = name[:cut], name[cut:]
		}
		// The "library" that Docker Hub implies belongs to the image, not to the registry.
		if rest, implied := strings.CutSuffix(name, "/library/"); implied && onHub && startsPart && !s[i].fixed() {
			name, names[i] = rest+"/", "library/"+names[i]
		}
	}
	names[0] = name
	return true
}

// distributeVersion makes the segments spell version (":tag@digest") by changing at most the one that holds the
// tag and the one that holds the digest.
func (s segments) distributeVersion(versions []string, version string) bool {
	oldTag, oldDigest, _ := strings.Cut(strings.Join(versions, ""), "@")
	tag, digest, _ := strings.Cut(version, "@")
	if oldDigest != digest && !s.replace(versions, len(oldTag)+1, oldDigest, digest) {
		return false
	}
	return oldTag == tag || s.replace(versions, 1, strings.TrimPrefix(oldTag, ":"), strings.TrimPrefix(tag, ":"))
}

// replace changes old, which is at an offset of the joined texts, within the segment where it starts.
func (s segments) replace(texts []string, offset int, old, replacement string) bool {
	if old == "" || replacement == "" {
		return false
	}
	for i, text := range texts {
		if offset >= len(text) {
			offset -= len(text)
			continue
		}
		own := min(len(old), len(text)-offset)
		start, fits := strings.CutSuffix(replacement, old[own:])
		texts[i] = text[:offset] + start + text[offset+own:]
		return fits && !s[i].fixed()
	}
	return false
}
