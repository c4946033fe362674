package config

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known key or flag that a mistyped one most likely meant.
func Nearest(key string, known []string) (string, bool) {
	plain := strings.NewReplacer("-", "", "_", "")
	typed := strings.ToLower(plain.Replace(key))
	best, least := "", max(2, len(typed)/3)+1
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(typed, strings.ToLower(candidate)); d < least && d < len(candidate) {
			best, least = candidate, d
		}
	}
	return best, best != ""
}
