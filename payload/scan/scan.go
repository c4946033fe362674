// Package scan finds the images that documents name, and rewrites those names in place.
//
// Start with [Scan]. One walk serves both jobs, so the images that are copied and the references that
// are changed cannot drift apart. It reads YAML, JSON, templates, image lists and other text, and
// descends into values that are embedded or encoded.
package scan

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/find"
	"github.com/relmirror/relmirror/payload/scan/internal/operator"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
)

// The codes of the problems that only this package reports.
const (
	// CodeNotScanned marks a file or a value that was not read, with the reason.
	CodeNotScanned = find.CodeNotScanned
	// CodeNotRewritable marks a reference whose place cannot express its new name.
	CodeNotRewritable = find.CodeNotRewritable
)

// workers limits how many parts are scanned at once, and so how many parsed trees are in memory.
const workers = 4

// Options shape a scan. The zero value uses the built-in rules and the default limits.
type Options struct {
	// Rules are consulted before the built-in ones.
	Rules []payload.Rule
	// Vars fill placeholders in references, by the placeholder's name.
	Vars   map[string]string
	Limits payload.Limits
	// LastKeyWins passes over a value that a later key of the same name overrides, as Kubernetes does.
	// By default both are read, so that a rewrite leaves neither behind.
	LastKeyWins bool
}

// A Result is what a set of documents holds. It is safe for concurrent use.
type Result struct {
	docs  []payload.Document
	files []*find.File
	parts []*part
	cfg   find.Config
}

// A part is a section of a file and what was found in it. Its parsed tree is not kept.
type part struct {
	find.Part
	file           int
	occurrences    []occurrence
	problems       payload.Problems
	secrets        []payload.Origin
	needsList      bool
	objects        map[int]*operator.Object
	omitsWorkloads bool
}

// An occurrence is one place that names an image or a base. A large input has very many, so equal values share a pointer.
type occurrence struct {
	ref *payload.Ref
	// field is what many occurrences have in common, so its Ref, Origin.Object and Origin.Line are empty.
	field  *Reference
	object string
	line   int
}

func (s occurrence) origin() payload.Origin {
	o := s.field.Origin
	o.Object, o.Line = s.object, s.line
	return o
}

// intern returns the one copy of value that pool keeps.
func intern[T comparable](pool map[T]*T, value T) *T {
	if pool[value] == nil {
		pool[value] = new(value)
	}
	return pool[value]
}

// Scan reads docs as one set. What is wrong with them is in [Result.Problems]; the error is ctx's, or a
// [payload.Problem] for a limit or an invalid rule. The documents must not change while the result is in use.
func Scan(ctx context.Context, docs []payload.Document, opts Options) (*Result, error) {
	return scanSet(ctx, docs, opts, false)
}

func scanSet(ctx context.Context, docs []payload.Document, opts Options, collectObjects bool) (*Result, error) {
	for i, rule := range opts.Rules {
		if err := rule.Validate(); err != nil {
			message := fmt.Sprintf("rule %d: %v", i+1, err)
			return nil, payload.Problem{Severity: payload.BadInput, Code: payload.CodeUnreadable, Message: message, Err: err}
		}
	}
	limits := opts.Limits.OrDefault()
	for _, doc := range docs {
		if int64(len(doc.Data)) > limits.FileSize {
			return nil, find.LimitProblem(payload.Origin{File: doc.Path}, "the file has more bytes", limits.FileSize, "--max-file-size")
		}
	}
	ownRules := slices.Clone(opts.Rules) // They may first be needed after Scan has returned.
	ruleSet := sync.OnceValue(func() *rules.Set { return rules.New(ownRules) })
	return scan(ctx, docs, find.Config{Rules: ruleSet, Vars: opts.Vars, Limits: limits, LastKeyWins: opts.LastKeyWins, CollectObjects: collectObjects})
}

func scan(ctx context.Context, docs []payload.Document, cfg find.Config) (*Result, error) {
	r := &Result{docs: slices.Clone(docs), cfg: cfg}
	for i, doc := range docs {
		file := find.Open(doc)
		r.files = append(r.files, file)
		for _, p := range file.Parts {
			r.parts = append(r.parts, &part{Part: p, file: i})
		}
	}
	if err := r.each(ctx, r.parts, (*part).record); err != nil {
		return nil, err
	}
	// kubeadm's configuration takes its tags from a list, which may be in any file of the set.
	var again []*part
	for _, p := range r.parts {
		if p.needsList {
			again = append(again, p)
		}
	}
	if len(again) > 0 {
		r.cfg.Listed = r.listed()
	}
	if err := r.each(ctx, again, (*part).record); err != nil {
		return nil, err
	}
	return r, nil
}

// each scans parts concurrently, and hands each one's findings to use.
func (r *Result) each(ctx context.Context, parts []*part, use func(*part, *find.Findings)) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	kept := make([]atomic.Int64, len(r.files))
	for _, p := range parts {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			found, err := r.files[p.file].Scan(groupCtx, p.Part, &r.cfg)
			defer found.Release()
			if err != nil {
				return err
			}
			places := len(found.Matches) + len(found.Problems) + len(found.Secrets)
			if limit := r.cfg.Limits.ParseMemory; kept[p.file].Add(int64(places)*find.ReferenceCost) > limit {
				const what = "keeping all the places that name images in this file takes more bytes of memory"
				return find.LimitProblem(payload.Origin{File: r.files[p.file].Path}, what, limit, "--max-parse-memory")
			}
			use(p, found)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (p *part) record(found *find.Findings) {
	refs, fields := map[payload.Ref]*payload.Ref{}, map[Reference]*Reference{}
	p.occurrences = make([]occurrence, len(found.Matches))
	for i, m := range found.Matches {
		field := Reference{Origin: m.Origin, Values: m.Values(), TagOnly: m.TagOnly()}
		field.Origin.Object, field.Origin.Line = "", 0
		p.occurrences[i] = occurrence{intern(refs, m.Ref), intern(fields, field), m.Origin.Object, m.Origin.Line}
	}
	p.problems, p.secrets, p.needsList = found.Problems, found.Secrets, found.NeedsList
	p.objects, p.omitsWorkloads = found.Objects, found.OmitsWorkloads
}

func (r *Result) listed() []payload.Ref {
	var refs []payload.Ref
	for _, p := range r.parts {
		for _, s := range p.occurrences {
			if s.field.Origin.Role == payload.RoleListed {
				refs = append(refs, *s.ref)
			}
		}
	}
	return refs
}

// Images returns each image once, with every place that names it, as [payload.Merge] does.
func (r *Result) Images() []payload.Image {
	counts := map[payload.Ref]int{}
	for _, p := range r.parts {
		for _, s := range p.occurrences {
			counts[*s.ref]++
		}
	}
	var images []payload.Image
	index := map[payload.Ref]int{}
	for _, p := range r.parts {
		for _, s := range p.occurrences {
			if find.IsBase(*s.ref) {
				continue
			}
			i, seen := index[*s.ref]
			if !seen {
				i, index[*s.ref] = len(images), len(images)
				images = append(images, payload.Image{Source: *s.ref, Origins: make([]payload.Origin, 0, counts[*s.ref])})
			}
			images[i].Origins = append(images[i].Origins, s.origin())
		}
	}
	return payload.Merge(images)
}

// A Reference is one place that names an image, and the form that the name has there.
type Reference struct {
	// Ref has neither tag nor digest if the place holds a base: a repository to which an operator or a chart
	// adds the tag. A base is not among [Result.Images], and is one of [Result.Problems].
	Ref    payload.Ref
	Origin payload.Origin
	// Values counts the values that the name and the tag are joined from: three for repository, image and version.
	Values int
	// TagOnly is set if a digest cannot be added at this place.
	TagOnly bool
}

// References yields each place that names an image or a base, in the order of the documents.
func (r *Result) References() iter.Seq[Reference] {
	return func(yield func(Reference) bool) {
		for _, p := range r.parts {
			for _, s := range p.occurrences {
				reference := *s.field
				reference.Ref, reference.Origin = *s.ref, s.origin()
				if !yield(reference) {
					return
				}
			}
		}
	}
}

// Problems returns everything that the scan has to say: broken files and invalid references as bad
// input, unresolved references as findings, and what was not scanned as notes and warnings.
func (r *Result) Problems() payload.Problems {
	var problems payload.Problems
	for _, file := range r.files {
		problems = append(problems, file.Problems...)
	}
	for _, p := range r.parts {
		problems = append(problems, p.problems...)
	}
	return problems.Sorted()
}

// Secrets returns each place that plainly holds a secret, embedded ones included. Its Why says what that is,
// such as "a private key", and is empty for a Secret that holds data.
func (r *Result) Secrets() []payload.Origin {
	var secrets []payload.Origin
	for i, file := range r.files {
		secrets = append(secrets, file.Secrets(r.docs[i].Data)...)
	}
	for _, p := range r.parts {
		secrets = append(secrets, p.secrets...)
	}
	return secrets
}
