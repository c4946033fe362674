package helm

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// A probeFunc renders the chart with markers in some slots. It fails if the chart refuses any of them.
type probeFunc func(slots []*slot) (*view, error)

// withoutRefused returns the rendering with as many of slots as the chart accepts. A chart's error mostly names the value
// at fault, so those values are tried first. Only then does it bisect, which takes a rendering for each halving.
func withoutRefused(slots []*slot, render probeFunc) (*view, error) {
	v, refusal := render(slots)
	for suspects := namedIn(refusal, slots); len(suspects) > 0; {
		others := slices.DeleteFunc(slices.Clone(slots), func(one *slot) bool { return one == suspects[0] })
		without, err := render(others)
		if err != nil && err.Error() == refusal.Error() {
			suspects = suspects[1:]
			continue
		}
		slots, v, refusal, suspects = others, without, err, namedIn(err, others)
	}
	if refusal == nil {
		return v, nil
	}
	return render(acceptedSlots(slots, func(some []*slot) bool {
		_, err := render(some)
		return err == nil
	}))
}

var (
	dottedName = regexp.MustCompile(`[\w-]+(\.[\w-]+)*`)
	subchart   = regexp.MustCompile(`/charts/([^/]+)`)
)

// namedIn returns the first few slots whose path a template's error gives, as the chart of that template would write it.
func namedIn(err error, slots []*slot) (named []*slot) {
	const most = 3
	problem, ok := errors.AsType[payload.Problem](err)
	if !ok || len(problem.Origins) == 0 {
		return nil
	}
	var scope valuePath
	for _, found := range subchart.FindAllStringSubmatch(problem.Origins[0].File, -1) {
		scope = scope.child(found[1])
	}
	for _, name := range dottedName.FindAllString(problem.Message, -1) {
		path := slices.Concat(scope, strings.Split(strings.TrimPrefix(name, "Values."), "."))
		for _, one := range slots {
			if slices.Equal(one.path, path) && !slices.Contains(named, one) {
				named = append(named, one)
			}
		}
	}
	return named[:min(len(named), most)]
}

// acceptedSlots bisects slots, which the chart refuses as a whole, to find those that it accepts.
func acceptedSlots(slots []*slot, accepted func([]*slot) bool) []*slot {
	if len(slots) < 2 {
		return nil
	}
	first, second := slots[:len(slots)/2], slots[len(slots)/2:]
	if accepted(first) {
		return slices.Concat(first, acceptedSlots(second, accepted))
	}
	if !accepted(second) {
		second = acceptedSlots(second, accepted)
	}
	return slices.Concat(acceptedSlots(first, accepted), second)
}
