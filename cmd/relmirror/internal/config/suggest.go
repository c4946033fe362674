package config

import "strings"

// nearest returns the known key that a mistyped one most likely meant.
func nearest(key string, known []string) (string, bool) {
	plain := strings.NewReplacer("-", "", "_", "")
	typed := strings.ToLower(plain.Replace(key))
	best, least := "", max(2, len(typed)/3)+1
	for _, candidate := range known {
		if d := editDistance(typed, strings.ToLower(candidate)); d < least && d < len(candidate) {
			best, least = candidate, d
		}
	}
	return best, best != ""
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
