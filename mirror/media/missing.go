package media

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

const (
	missingMagic  = "relmirror-missing"
	missingFormat = 1
	idsPerLine    = 6
)

// ErrNotList says that text is not a list of missing blobs at all, so it may be something else.
var ErrNotList = errors.New("not a list of missing blobs")

var shortIDForm = regexp.MustCompile(`^[0-9a-f]{12}$`)

// Missing lists what a mirror lacks of one release. Its text is short enough to read out or retype,
// since a one-way transfer lets no file leave.
type Missing struct {
	release string
	// omitted and carried are the blobs that the mirror lacks: those that the media left out, and those that it holds.
	omitted, carried []string
	// elsewhere are source repositories outside the release, whose copies in the mirror hold some of its blobs.
	elsewhere []payload.Repo
}

// entries counts the items that a person must retype. The first line gives the count, so that a skipped line is noticed.
func (m *Missing) entries() int { return len(m.omitted) + len(m.elsewhere) }

// MarshalText writes the form that [ParseMissing] reads.
func (m *Missing) MarshalText() ([]byte, error) {
	var text bytes.Buffer
	fmt.Fprintf(&text, "%s %d %s %d\n", missingMagic, missingFormat, m.release, m.entries())
	for ids := range slices.Chunk(m.omitted, idsPerLine) {
		fmt.Fprintln(&text, strings.Join(ids, " "))
	}
	for _, repo := range m.elsewhere {
		fmt.Fprintln(&text, "held", repo)
	}
	if len(m.carried) > 0 {
		fmt.Fprintln(&text, "# The blobs below are already on the delta. You can omit these lines if you pack into the delta's directory again.")
	}
	for ids := range slices.Chunk(m.carried, idsPerLine) {
		fmt.Fprintln(&text, strings.Join(ids, " "))
	}
	return text.Bytes(), nil
}

// ParseMissing reads a list of missing blobs. It ignores case, blank lines, comments, and the
// diagnostics of relmirror that were captured with it.
func ParseMissing(text []byte) (*Missing, error) {
	text, err := payload.CheckedText(text)
	if err != nil {
		return nil, err
	}
	var m *Missing
	var promised int
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(strings.ToLower(line), "#")
		words := strings.Fields(line)
		switch {
		case len(words) == 0 || words[0] == "relmirror:":
		case m == nil && words[0] != missingMagic:
			return nil, ErrNotList
		case m == nil:
			m, promised, err = parseMissingHead(words)
		default:
			err = m.parseLine(words)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if m == nil {
		return nil, ErrNotList
	}
	slices.Sort(m.omitted)
	m.omitted, m.elsewhere = slices.Compact(m.omitted), sortedOnce(m.elsewhere)
	if m.entries() < promised {
		return nil, fmt.Errorf("the list has %d of the %d entries that its first line counts: a line was skipped when the list was copied", m.entries(), promised)
	}
	return m, nil
}

func parseMissingHead(words []string) (m *Missing, entries int, err error) {
	if len(words) > 1 {
		if version, err := strconv.Atoi(words[1]); err == nil && version > missingFormat {
			return nil, 0, fmt.Errorf("list format %d: %w", version, payload.ErrNewerFormat)
		}
	}
	entries, err = strconv.Atoi(words[len(words)-1])
	if err != nil || len(words) != 4 || words[1] != strconv.Itoa(missingFormat) || !shortIDForm.MatchString(words[2]) {
		return nil, 0, fmt.Errorf("the first line must be %q, %d hexadecimal digits and a count", missingMagic+" 1", shortIDLength)
	}
	return &Missing{release: words[2]}, entries, nil
}

func (m *Missing) parseLine(words []string) error {
	if words[0] == "held" && len(words) == 2 {
		repo, err := payload.ParseRepo(words[1])
		m.elsewhere = append(m.elsewhere, repo)
		return err
	}
	for _, id := range words {
		if !shortIDForm.MatchString(id) {
			return fmt.Errorf("%q is not %d hexadecimal digits", id, shortIDLength)
		}
	}
	m.omitted = append(m.omitted, words...)
	return nil
}
