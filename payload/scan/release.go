package scan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/operator"
)

// CodeImplied marks a resource for which an operator will start pods whose images are not known.
const CodeImplied payload.Code = "implied-images"

// Release scans sets of documents that are installed together, and returns a result for each. Beyond what [Scan] finds,
// the results hold the images that operators will start for custom resources, with [payload.RoleImplied], as far as rules
// and the defaults of definitions tell. It also returns the resources whose images remain unknown.
func Release(ctx context.Context, opts Options, sets ...[]payload.Document) ([]*Result, []Unaccounted, error) {
	var results []*Result
	for _, docs := range sets {
		r, err := scanSet(ctx, docs, opts, true)
		if err != nil {
			return nil, nil, err
		}
		results = append(results, r)
	}
	var unaccounted []Unaccounted
	if slices.ContainsFunc(objectsOf(results), (*operator.Object).IsResource) {
		for _, r := range results {
			if err := r.collectWorkloads(ctx); err != nil {
				return nil, nil, err
			}
		}
		for _, gap := range operator.Account(objectsOf(results), mentions(results), opts.Vars) {
			unaccounted = append(unaccounted, describe(gap))
		}
	}
	for _, r := range results {
		if err := r.addOperands(ctx); err != nil {
			return nil, nil, err
		}
	}
	return results, unaccounted, nil
}

// objectsOf returns the objects that were collected, in the order of the documents.
func objectsOf(results []*Result) (objects []*operator.Object) {
	for _, r := range results {
		for _, p := range r.parts {
			for _, number := range slices.Sorted(maps.Keys(p.objects)) {
				objects = append(objects, p.objects[number])
			}
		}
	}
	return objects
}

// collectWorkloads scans the parts again that have workloads. A release without custom resources is spared their memory.
func (r *Result) collectWorkloads(ctx context.Context) error {
	r.cfg.CollectWorkloads = true
	return r.each(ctx, slices.DeleteFunc(slices.Clone(r.parts), func(p *part) bool { return !p.omitsWorkloads }), (*part).record)
}

// mentions returns the places that name an image, and those where the scan already reports that one is missing.
func mentions(results []*Result) (all []operator.Mention) {
	for _, r := range results {
		for reference := range r.References() {
			all = append(all, operator.Mention{Ref: reference.Ref, Origin: reference.Origin})
		}
		for _, p := range r.Problems() {
			if p.Severity >= payload.Finding && len(p.Origins) > 0 {
				all = append(all, operator.Mention{Origin: p.Origins[0]})
			}
		}
	}
	return all
}

// addOperands scans the parts again whose objects have operands, and frees the objects.
func (r *Result) addOperands(ctx context.Context) error {
	var again []*part
	for _, p := range r.parts {
		operands := map[int][]operator.Operand{}
		for number, o := range p.objects {
			if len(o.Operands) > 0 {
				operands[number] = o.Operands
			}
		}
		if p.objects = nil; len(operands) > 0 {
			p.Operands, again = operands, append(again, p)
		}
	}
	r.cfg.CollectObjects = false
	return r.each(ctx, again, (*part).record)
}

// Unaccounted is a custom resource for which an operator will start pods whose images are not known.
type Unaccounted struct {
	// Problem is what to report, unless images from elsewhere settle it. Its code is [CodeImplied].
	Problem     payload.Problem
	Group, Kind string
	// Operators are the images of the resource's operator. There are none if that is not among the documents.
	Operators []payload.Ref
	// Repositories are those of the missing images, if a rule knows them and only their tags are missing.
	Repositories []payload.Repo
	// Versions are the values of the resource's fields that are named as a version or a tag.
	Versions []string

	// otherFields are the unset image fields besides the one in the problem's origin.
	otherFields []string
}

func describe(gap operator.Gap) Unaccounted {
	what := "the operator will start pods for this " + gap.Kind
	if gap.Kind == "" {
		what = "this configuration will start pods"
	}
	if gap.Severity < payload.Finding {
		what = strings.Replace(what, " will ", " may ", 1)
	}
	var ways []string
	if gap.Var != "" {
		ways = append(ways, "give the version with --var "+gap.Var+"=VERSION")
	}
	if gap.List != "" {
		ways = append(ways, "add the project's list of images to the sources ("+gap.List+")")
	} else {
		ways = append(ways, "name the images in the resource, with --image or in a list from the project")
	}
	ways = append(ways, "install it on a test cluster with internet access, and add --cluster to read the images from there")
	if gap.Severity == payload.Finding {
		ways = append(ways, fmt.Sprintf("or accept it in relmirror.yaml with waive: [{code: %s, file: %q, line: %d, field: %q}]",
			CodeImplied, gap.Origin.File, gap.Origin.Line, gap.Origin.Field))
	} else {
		ways = append(ways, fmt.Sprintf("or, if it starts none, say so in relmirror.yaml with rules: [{group: %s, kind: %s, path: spec, starts: nothing}]", gap.Group, gap.Kind))
	}
	return Unaccounted{
		Problem: payload.Problem{
			Severity: gap.Severity, Code: CodeImplied, Origins: []payload.Origin{gap.Origin},
			Message: what + ", and their images are not known: " + gap.Reason, Hint: strings.Join(ways, "; "),
		},
		Group: gap.Group, Kind: gap.Kind, Operators: gap.Operators, Repositories: gap.Repositories, Versions: gap.Versions, otherFields: gap.OtherFields,
	}
}

// clusterFile is the file in the origins of images that a live cluster names.
const clusterFile = "cluster"

// SettledBy reports whether images supply what is missing. They do if they come from a cluster that runs the operator.
// Otherwise each of u.Repositories needs one. Where those are not known, it takes an image that is no mere helper, and
// that is either compiled into the operator, or listed and named like the resource or in the operator's namespace.
func (u Unaccounted) SettledBy(images []payload.Image) bool {
	switch {
	case slices.ContainsFunc(images, u.showsTestInstall):
		return true
	case len(u.Repositories) > 0:
		return !slices.ContainsFunc(u.Repositories, func(repo payload.Repo) bool { return !supplies(images, repo) })
	}
	return slices.ContainsFunc(images, u.isOperand)
}

// Remainder returns a warning if the images that settle u may be too few: the resource has further unset image fields, and no
// listed or compiled-in image is named like them. It is no finding, since an operator seldom uses all its fields.
func (u Unaccounted) Remainder(images []payload.Image) (payload.Problem, bool) {
	fields := slices.DeleteFunc(slices.Clone(u.otherFields), func(field string) bool {
		return slices.ContainsFunc(images, func(img payload.Image) bool {
			return u.showsTestInstall(img) || (operator.IsNamedLike(img.Source.Repo.Path, field, u.Problem.Origins[0].Field) &&
				slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Role == payload.RoleListed || o.Role == payload.RoleCompiledIn }))
		})
	})
	if len(fields) == 0 {
		return payload.Problem{}, false
	}
	return payload.Problem{
		Severity: payload.Warning, Code: CodeImplied, Origins: u.Problem.Origins,
		Message: "the operator may start more images for this " + u.Kind + ": none of the images that were found has a name like " + strings.Join(fields, ", "),
		Hint:    "check in the operator's documentation which of these it uses with your settings, and add their images with --image",
	}, true
}

func (u Unaccounted) isOperator(img payload.Image) bool {
	return slices.ContainsFunc(u.Operators, func(ref payload.Ref) bool { return ref.Repo == img.Source.Repo })
}

func (u Unaccounted) showsTestInstall(img payload.Image) bool {
	if !slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.File == clusterFile }) {
		return false
	}
	_, namedAlike := operator.IsOperand(img.Source.Repo.Path, u.Kind+" "+u.Group)
	return u.isOperator(img) || (len(u.Operators) == 0 && namedAlike)
}

// supplies reports whether an image of repo is named in a place that tells an operator's default. Another resource or
// a container may well run another version.
func supplies(images []payload.Image, repo payload.Repo) bool {
	return slices.ContainsFunc(images, func(img payload.Image) bool {
		return img.Source.Repo == repo && slices.ContainsFunc(img.Origins, func(o payload.Origin) bool {
			return o.File == clusterFile || !slices.Contains([]payload.Role{payload.RoleField, payload.RoleContainer, payload.RoleInitContainer, payload.RoleImplied, payload.RoleAnnotation, payload.RoleOptional}, o.Role)
		})
	})
}

func (u Unaccounted) isOperand(img payload.Image) bool {
	// A helper is what is missing if the unfilled field is for one.
	subject := u.Kind + " " + u.Group
	for _, o := range u.Problem.Origins {
		subject += " " + o.Field
	}
	may, namedAlike := operator.IsOperand(img.Source.Repo.Path, subject)
	return may && !u.isOperator(img) && slices.ContainsFunc(img.Origins, func(o payload.Origin) bool {
		return (o.Role == payload.RoleListed && namedAlike) || slices.ContainsFunc(u.Operators, func(ref payload.Ref) bool {
			namespace := strings.TrimSuffix(ref.Repo.String(), ref.Repo.Path[strings.LastIndexByte(ref.Repo.Path, '/')+1:])
			return (o.Role == payload.RoleCompiledIn && payload.Pattern(ref.Repo.String()).MatchText(o.File)) ||
				(o.Role == payload.RoleListed && strings.HasPrefix(img.Source.Repo.String(), namespace))
		})
	})
}
