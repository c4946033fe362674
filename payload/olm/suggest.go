package olm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const maxSuggestions = 8

// suggestNames returns a hint with the known names that are most like a mistyped one.
func suggestNames(typed string, known []string) string {
	if len(known) <= maxSuggestions {
		return "it has " + strings.Join(known, ", ")
	}
	typed = strings.ToLower(typed)
	distance := map[string]int{}
	for _, name := range known {
		distance[name] = levenshtein.ComputeDistance(typed, name)
		if strings.Contains(name, typed) || strings.Contains(typed, name) {
			distance[name] = min(distance[name], 2)
		}
	}
	near := slices.SortedStableFunc(slices.Values(known), func(a, b string) int { return cmp.Compare(distance[a], distance[b]) })
	// Names that share only a long ending, such as "-operator", are much further off than the nearest.
	furthest := distance[near[0]] + 1
	near = slices.DeleteFunc(near[:maxSuggestions], func(name string) bool { return distance[name] > furthest })
	return fmt.Sprintf("the nearest of its %d names: %s", len(known), strings.Join(near, ", "))
}
