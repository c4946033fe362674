package helm

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm/internal/worker"
	"github.com/relmirror/relmirror/payload/scan"
)

const valuesHeader = "# Written by relmirror. Install with this file alone: it includes the values that relmirror was given.\n"

// Values returns the values file with which c, unmodified, renders the names that to gives: with the
// digest where the chart has room for one, and otherwise by tag. The file includes c's own values and
// settings. The same input gives the same bytes.
//
// The result is proved by rendering c with it. Each reference that no value reaches is a finding with
// [CodeNoValue] (a warning, in a test hook or for an operator's operand), and any change to something else a warning with
// [CodeSideEffect]. Their origins are in the documents that [Render] returns.
func Values(ctx context.Context, c payload.Chart, to *payload.Renamer, opts scan.Options) (values []byte, problems payload.Problems, err error) {
	w := newWorker(opts.Limits)
	defer w.Close()
	s, err := newSearch(ctx, w, c, to, opts)
	if err != nil {
		return nil, nil, err
	}
	found := s.run(ctx)
	if values, err = encode(found); err != nil {
		return nil, nil, err
	}
	c.Values, c.Set = []payload.Document{{Path: "values.yaml", Data: values}}, nil
	problems, err = s.prove(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	return values, problems, nil
}

func newSearch(ctx context.Context, w *worker.Worker, c payload.Chart, to *payload.Renamer, opts scan.Options) (*search, error) {
	values, err := userValues(c)
	if err != nil {
		return nil, err
	}
	s := &search{opts: opts}
	if s.renderer, err = newRenderer(w, c, values); err != nil {
		return nil, err
	}
	if s.original, err = s.renderer.view(ctx, values, opts, nil); err != nil {
		return nil, err
	}
	rewritten, _ := s.original.scan.Rewrite(ctx, to) // Its problems are for the caller's own rewrite to report.
	s.effectChecker = &effectChecker{original: s.original, rewritten: linesOf(rewritten), mirror: to.Mirror().Host, tolerated: map[effect]bool{}}
	if s.values, err = s.asFile(ctx, values); err != nil {
		return nil, err
	}
	effective, err := s.renderer.effective(s.values)
	if err != nil {
		return nil, err
	}
	s.effective = s.renderer.unwrapAll(effective)
	s.findUses(to)
	return s, nil
}

// asFile returns values as Helm reads them back from a file. There --set's integers become floating-point,
// and a template prints a million as 1e+06. Where that shows, and the chart takes strings, they are quoted.
func (s *search) asFile(ctx context.Context, values table) (table, error) {
	data, err := encode(values)
	if err != nil {
		return nil, err
	}
	reread, err := loader.LoadValues(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	var large []valuePath
	walk(nil, values, func(path valuePath, value any) {
		if n, ok := value.(int64); ok && fmt.Sprint(float64(n)) != strconv.FormatInt(n, 10) {
			large = append(large, path)
		}
	})
	if len(large) == 0 {
		return reread, nil
	}
	effects, _ := s.effectsOf(ctx, reread)
	for _, path := range large {
		quoted := path.set(reread, reread, fmt.Sprint(path.in(values))).(table)
		if fewer, ok := s.effectsOf(ctx, quoted); ok && len(fewer) < len(effects) {
			reread, effects = quoted, fewer
		}
	}
	effects, _ = s.effectsOf(ctx, reread)
	s.effectChecker.tolerate(effects) // No plan is to blame for these. The proof still reports them.
	return reread, nil
}

// effectsOf reports false if the chart refuses values.
func (s *search) effectsOf(ctx context.Context, values table) ([]effect, bool) {
	v, err := s.renderer.view(ctx, values, s.opts, s.original)
	if err != nil || s.renderer.validate(values) != nil {
		return nil, false
	}
	return s.effectChecker.effects(v), true
}

func encode(values table) ([]byte, error) {
	data, err := yaml.Marshal(values)
	return append([]byte(valuesHeader), data...), err
}

// prove renders c again from its archive and the finished values file, so that a mistake in the search cannot hide.
func (s *search) prove(ctx context.Context, c payload.Chart) (payload.Problems, error) {
	r, values, err := validatedRenderer(s.renderer.worker, c)
	if err != nil {
		return nil, err
	}
	final, err := r.view(ctx, values, s.opts, s.original)
	if err != nil {
		return nil, err
	}
	problems := s.wrongReferences(final)
	if effects := s.effectChecker.effects(final); len(effects) > 0 {
		problems = append(problems, sideEffects(effects))
	}
	return problems, nil
}

// wrongReferences returns a finding for each image and template where final does not name the mirror as it should.
func (s *search) wrongReferences(final *view) payload.Problems {
	var problems payload.Problems
	report := func(p payload.Problem) {
		same := slices.IndexFunc(problems, func(have payload.Problem) bool {
			return have.Image == p.Image && have.Message == p.Message && have.Origins[0].File == p.Origins[0].File
		})
		if same < 0 {
			problems = append(problems, p)
		} else {
			problems[same].Origins = append(problems[same].Origins, p.Origins...)
		}
	}
	for _, u := range s.uses {
		if !final.shows(u, u.accepts) {
			report(s.original.downgradeTestHook(u.location, u.finding(s.original, final)))
		}
	}
	for _, at := range final.sortedLocations() {
		for _, found := range final.locations[at] {
			expected := slices.ContainsFunc(s.uses, func(u *use) bool { return u.accepts(found.ref) })
			if !expected && len(s.original.locations[at]) == 0 {
				report(finding(found, "with the values that point it at the mirror, the chart renders this extra image reference, which was not mirrored", installRendered+waiveNoValue(found)))
			}
		}
	}
	return problems
}

func waiveNoValue(found occurrence) string {
	return fmt.Sprintf("accept the finding in relmirror.yaml with waive: [{code: %s, image: %q}]", CodeNoValue, found.ref.Repo)
}

const installRendered = "install the manifests in the output's rendered/ folder with kubectl instead of Helm, and "

const renderedOrRedirect = "install from rendered/ in the output folder instead of with Helm, or apply the node configuration in config/, which redirects the pull to the mirror"

func (u *use) finding(original, final *view) payload.Problem {
	found := original.locations[u.location][u.index]
	if found.origin.Role == payload.RoleImplied && final.shows(u, func(ref payload.Ref) bool { return ref == u.source }) {
		problem := finding(found, "an operator starts it, and no value of the chart sets the field that points the operator at the mirror",
			renderedOrRedirect)
		problem.Severity = payload.Warning
		return problem
	}
	if !final.shows(u, func(ref payload.Ref) bool { return ref == u.source }) {
		return finding(found, "the chart builds several image names from the same values, such as one registry for all; the values that point the other images at the mirror give this image a name that the mirror does not have",
			"run again with --layout path, which keeps upstream's repository paths; or "+installRendered+waiveNoValue(found))
	}
	message := "no value of the chart changes this reference: it is hard-coded in the chart, so a Helm install would pull it from upstream"
	hint := renderedOrRedirect + "; to have these folders written, " + waiveNoValue(found)
	if len(u.names) > 0 {
		message = fmt.Sprintf("relmirror found no values that make this template render %s, the image's name in the mirror", u.byTag)
		hint = "try another --layout, or " + hint
	}
	return finding(found, message, hint)
}

// downgradeTestHook makes p a warning if the object is a test hook, since the release installs without it.
func (v *view) downgradeTestHook(at location, p payload.Problem) payload.Problem {
	documents := strings.Split(strings.Join(v.lines[at.file], "\n"), "\n---\n")
	// A file of crds/ is as its author wrote it, and may count its documents otherwise.
	if strings.Contains(at.file, "/hooks/") && at.document < len(documents) && isTestHook(documents[at.document]) {
		p.Severity = payload.Warning
		p.Hint = `only "helm test" runs it: apply the copy in rendered/ instead, or let the node configuration in config/ redirect it`
	}
	return p
}

func finding(found occurrence, message, hint string) payload.Problem {
	return payload.Problem{
		Severity: payload.Finding, Code: CodeNoValue, Image: found.ref.String(),
		Origins: []payload.Origin{found.origin}, Message: message, Hint: hint,
	}
}

// sideEffects gives places and no text, since a changed line may hold a secret.
func sideEffects(effects []effect) payload.Problem {
	problem := payload.Problem{
		Severity: payload.Warning, Code: CodeSideEffect,
		Message: "the values.yaml that points the chart at the mirror also changes this line, which is not an image reference",
		Hint:    `compare rendered/ with the output of "helm template", or install from rendered/`,
	}
	for _, e := range effects {
		problem.Origins = append(problem.Origins, e.origin)
	}
	return problem
}
