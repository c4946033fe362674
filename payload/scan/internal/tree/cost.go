package tree

import "strings"

// What the parts of a text take in memory once it is parsed, in bytes. The figures are estimates.
const (
	// yamlNodeCost is a node of the library's and one of ours, which exist together.
	yamlNodeCost = 320
	jsonNodeCost = 130
	// mappedCost is an entry in the tables that lead from a value back to its source: a line, or an escape.
	mappedCost = 64
)

// YAMLCost estimates the memory that [YAML] needs for text, without parsing it. It counts each character
// that could begin a value, so it errs on the high side for text that has long strings.
func YAMLCost(text string) int64 { return cost(text, yamlNodeCost) }

// JSONCost is [YAMLCost] for [JSON].
func JSONCost(text string) int64 { return cost(text, jsonNodeCost) }

// OutlineCost is what [Outline] needs beyond [YAMLCost], since any line may be a node there.
func OutlineCost(text string) int64 { return int64(strings.Count(text, "\n")) * jsonNodeCost }

func cost(text string, perNode int64) int64 {
	var nodes, mapped int64
	for i := range len(text) {
		beforeBlank := i+1 == len(text) || text[i+1] <= ' '
		switch text[i] {
		case ':':
			if beforeBlank || i > 0 && (text[i-1] == '"' || text[i-1] == '\'') {
				nodes += 2
			}
		case '-':
			if beforeBlank {
				nodes++
			}
		case '?':
			if beforeBlank {
				nodes += 2
			}
		case ',', '[', '{':
			nodes++
		case '\n', '\r', '\\', '%', '\'':
			mapped++
		}
	}
	// A value is copied out of the text, and may be decoded.
	return nodes*perNode + mapped*mappedCost + 2*int64(len(text))
}
