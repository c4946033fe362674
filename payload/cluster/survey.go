package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// CodeRetired marks the note about the earlier revisions that a survey leaves out.
const CodeRetired payload.Code = "retired"

// A Surveyor collects what objects say about images: which they name, who owns them, and what their pods run. It does not
// keep the objects, and of identical pods it keeps little more than the names.
type Surveyor struct {
	survey    payload.Survey
	templates templates
	groups    []*group
	podGroups map[podKey]*group
	// owners has an entry for each object but the pods, which is zero if it has no owner.
	owners  map[id]id
	retired int
	// problems are those of the files that were scanned as text.
	problems payload.Problems
}

// A group is an object, or pods that differ in their names alone.
type group struct {
	origin     payload.Origin
	peers      []string
	owner      id
	containers []container
	template   *template
}

type podKey struct {
	template       *template
	owner          id
	file, statuses string
}

// NewSurveyor returns a surveyor that finds images as a scan with opts does.
func NewSurveyor(opts scan.Options) *Surveyor {
	return &Surveyor{
		templates: templates{opts: opts, known: map[[sha256.Size]byte]*template{}},
		podGroups: map[podKey]*group{}, owners: map[id]id{},
	}
}

// Add takes an object of a cluster or a dump. It does not look into a Secret. The error is as [scan.Scan]'s.
func (s *Surveyor) Add(ctx context.Context, o payload.Object) error {
	if o.IsSecret() {
		return nil
	}
	parts := sectionsOf(o)
	owner, retired := s.recordObject(o, parts)
	if retired {
		return nil
	}
	g := &group{origin: o.Origin(), owner: owner, template: s.templates.of(o, parts)}
	if isPod(o) {
		statuses := parts.statuses()
		key := podKey{g.template, owner, o.File, fingerprint(statuses)}
		if first := s.podGroups[key]; first != nil {
			first.peers = append(first.peers, o.Name)
			return nil
		}
		if g.containers = parts.containers(statuses); owner != (id{}) {
			s.podGroups[key] = g
		}
	}
	s.groups = append(s.groups, g)
	if s.templates.size < batchSize {
		return nil
	}
	return s.templates.flush(ctx)
}

func fingerprint(statuses []container) string {
	var text []byte
	for _, c := range statuses {
		text = fmt.Appendln(text, c.name, c.imageID, c.waiting)
	}
	sum := sha256.Sum256(text)
	return string(sum[:])
}

// recordObject records what o says about other objects.
func (s *Surveyor) recordObject(o payload.Object, parts sections) (owner id, retired bool) {
	owner, retired = parts.owner(o.Namespace), parts.isOldRevision(o)
	s.survey.Objects++
	s.survey.Redirects = append(s.survey.Redirects, parts.redirects(o)...)
	if isPod(o) {
		s.survey.Pods++
	} else {
		s.owners[id{o.Kind, o.Namespace, o.Name}] = owner
	}
	if retired {
		s.retired++
	}
	return owner, retired
}

// AddFiles takes any documents that [scan.Scan] does, and its error is as that one's. A file of objects that a
// server has stored counts as a dump, whichever program printed it. The others are scanned as text, which gives
// each image its own line, and the objects among them add their owners, their status and their mirror sets.
func (s *Surveyor) AddFiles(ctx context.Context, docs []payload.Document) error {
	type place struct{ file, object string }
	groups, retired := map[place]*group{}, map[place]bool{}
	var texts []payload.Document
	for _, doc := range docs {
		// The scan reports what is broken, and reads the templates.
		f := parseFile(doc)
		if f.isLive() {
			for _, o := range f.objects {
				if err := s.Add(ctx, o); err != nil {
					return err
				}
			}
			continue
		}
		texts = append(texts, doc)
		for _, o := range f.objects {
			at, parts, g := place{o.File, o.String()}, sectionsOf(o), &group{template: &template{}}
			if g.owner, retired[at] = s.recordObject(o, parts); isPod(o) {
				g.containers = parts.containers(parts.statuses())
			}
			groups[at], s.groups = g, append(s.groups, g)
		}
	}
	scanned, err := scan.Scan(ctx, texts, s.templates.opts)
	if err != nil {
		return err
	}
	s.problems = append(s.problems, scanned.Problems()...)
	loose := &group{template: &template{}}
	s.groups = append(s.groups, loose)
	for _, img := range scanned.Images() {
		for _, origin := range img.Origins {
			at := place{origin.File, origin.Object}
			if !retired[at] && !strings.Contains(origin.Field, lastApplied) {
				cmp.Or(groups[at], loose).template.addImage(img.Source, origin)
			}
		}
	}
	return nil
}

// Finish returns the survey, and what is wrong with the files and the references. The surveyor takes no more afterwards.
func (s *Surveyor) Finish(ctx context.Context) (*payload.Survey, payload.Problems, error) {
	if err := s.templates.flush(ctx); err != nil {
		return nil, nil, err
	}
	// Free the surveyor's data as the survey grows, to keep peak memory low.
	s.podGroups, s.templates.known = nil, nil
	survey, count := s.survey, 0
	for _, g := range s.groups {
		count += len(g.template.occurrences)
	}
	survey.Uses = make([]payload.Use, 0, count)
	// The resources of a cluster arrive in any order.
	slices.SortStableFunc(s.groups, func(a, b *group) int { return strings.Compare(a.origin.Object, b.origin.Object) })
	slices.SortStableFunc(survey.Redirects, func(a, b payload.Redirect) int { return strings.Compare(a.Object, b.Object) })
	problems := s.problems
	for i, g := range s.groups {
		s.groups[i] = nil
		survey.Uses = g.appendUses(survey.Uses, s.ownerChain(g.owner))
		for _, p := range g.template.problems {
			p.Origins, p.Message = []payload.Origin{g.place(p.Origins[0])}, p.Message+", in "+g.origin.Object
			problems = append(problems, p)
		}
	}
	if s.retired > 0 {
		problems = append(problems, payload.Problem{
			Severity: payload.Note, Code: CodeRetired,
			Message: fmt.Sprintf("revisions of deployments that have no replicas were left out (%d); a rollback would pull their images", s.retired),
		})
	}
	return &survey, problems, nil
}

// ownerChain names an owner and its owners in turn, as far as they were seen.
func (s *Surveyor) ownerChain(owner id) (names []string) {
	for owner != (id{}) {
		next, seen := s.owners[owner]
		if global := (id{owner.kind, "", owner.name}); !seen {
			if next, seen = s.owners[global]; seen {
				owner = global
			}
		}
		if slices.Contains(names, owner.String()) {
			break
		}
		names, owner = append(names, owner.String()), next
	}
	return names
}

// place turns an origin in a template into one in the group's object. An origin in a file that was scanned as text is
// already right.
func (g *group) place(origin payload.Origin) payload.Origin {
	if g.origin.File != "" {
		origin.File, origin.Line, origin.Object = g.origin.File, g.origin.Line, g.origin.Object
	}
	return origin
}

func (g *group) appendUses(uses []payload.Use, owners []string) []payload.Use {
	for _, seen := range g.template.occurrences {
		use := payload.Use{Image: seen.image.Value(), Origin: g.place(seen.origin.Value()), Peers: g.peers, Owners: owners}
		if i := slices.IndexFunc(g.containers, func(c container) bool { return c.field == use.Field }); i >= 0 {
			c := g.containers[i]
			use.Container, use.ImageID, use.Waiting = c.name, c.imageID, c.waiting
		}
		uses = append(uses, use)
	}
	return uses
}
