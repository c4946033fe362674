package helm

import (
	"bytes"
	"maps"
	"regexp"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
)

var unsetValue = regexp.MustCompile(`unset \$?\.Values "(\w+)"`)

// wrapperOf returns the key under which c keeps all its defaults, or "". Istio's charts do that to put a
// profile between the defaults and the user's values: a template removes the key, and merges what it held
// into the top level. Users must set their values at the top level, since a profile overrides the others.
func wrapperOf(c *chart.Chart) string {
	for _, file := range c.Templates {
		for _, found := range unsetValue.FindAllSubmatch(file.Data, -1) {
			if _, isTable := c.Values[string(found[1])].(table); isTable && onlyWraps(c, string(found[1])) {
				return string(found[1])
			}
		}
	}
	return ""
}

// onlyWraps reports whether no template reads a value below the key by its full path.
func onlyWraps(c *chart.Chart, key string) bool {
	return !slices.ContainsFunc(c.Templates, func(file *common.File) bool { return bytes.Contains(file.Data, []byte(".Values."+key+".")) })
}

// unwrap returns values as the templates see them once those under the wrapper have moved to the top level.
func unwrap(values table, wrapper string) table {
	defaults, ok := values[wrapper].(table)
	if !ok {
		return values
	}
	rest := maps.Clone(values)
	delete(rest, wrapper)
	return loader.MergeMaps(defaults, rest)
}

// unwrapAll unwraps the values of the chart and of each subchart.
func (r *renderer) unwrapAll(effective table) table {
	for c, scope := range r.charts() {
		if own, ok := scope.in(effective).(table); ok {
			effective = scope.set(effective, effective, unwrap(own, wrapperOf(c))).(table) // set keeps the type of a table.
		}
	}
	return effective
}
