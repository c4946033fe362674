package yamledit

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
)

// The memory, in bytes, that YAML takes while it is followed or built, which parses, decodes and copies it.
const (
	// valueCost is for each key or value.
	valueCost = 1000
	// byteCost is for each byte of text.
	byteCost = 12
)

// A Budget is the memory for documents that are held parsed at the same time.
type Budget struct {
	Limit int64
	spent int64
}

// Spend adds all documents of a file. It returns a problem with [payload.CodeLimit] once they pass the limit.
func (b *Budget) Spend(file string, data []byte) error {
	for _, doc := range Split(string(payload.Text(data))) {
		if b.spent += doc.cost(b.Limit); b.spent > b.Limit {
			return tooLarge(file, doc, "parsing this document, with those that are built before it,", b.Limit)
		}
	}
	return nil
}

// CheckSize returns a problem with [payload.CodeLimit] if following the document, which is in file, would take more
// memory than limit.
func (d Document) CheckSize(file string, limit int64) error {
	if d.cost(limit) > limit {
		return tooLarge(file, d, "parsing this document", limit)
	}
	return nil
}

// CheckSize is [Document.CheckSize] for each document of a file.
func CheckSize(file string, data []byte, limit int64) error {
	for _, doc := range Split(string(payload.Text(data))) {
		if err := doc.CheckSize(file, limit); err != nil {
			return err
		}
	}
	return nil
}

func tooLarge(file string, doc Document, what string, limit int64) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeLimit, Origins: []payload.Origin{{File: file, Line: doc.Line}},
		Message: fmt.Sprintf("%s takes more memory than the limit of %s", what, humanize.IBytes(uint64(limit))),
		Hint:    "raise it with --max-parse-memory",
	}
}

var anchor = regexp.MustCompile(`&[\w-]+(?:[\s,\]}]|$)`)

// cost estimates the document's memory from the characters that start or end a value. A document with anchors is
// parsed, if that is within limit, since each alias becomes a copy.
func (d Document) cost(limit int64) int64 {
	cost := int64(len(d.Text)) * byteCost
	for _, mark := range []string{"\n", ",", ": ", `":`, "[", "{", "- -"} {
		cost += int64(strings.Count(d.Text, mark)) * valueCost
	}
	if cost > limit || !anchor.MatchString(d.Text) {
		return cost
	}
	root, err := d.Parse()
	if err != nil || root == nil { // Whatever reads the document reports that.
		return cost
	}
	return max(cost, expandedCost(root, map[*yaml.Node]int64{}))
}

// expandedCost returns the cost of a node with copies in place of its aliases. anchored has that of each anchor so far.
func expandedCost(n *yaml.Node, anchored map[*yaml.Node]int64) int64 {
	const ceiling = 1 << 60 // Sums stay clear of overflow.
	if n.Kind == yaml.AliasNode {
		cost, isComplete := anchored[n.Alias]
		if !isComplete { // It is inside its own anchor, and so expands without end.
			return ceiling
		}
		return cost
	}
	cost := valueCost + int64(len(n.Value))*byteCost
	for _, part := range n.Content {
		cost = min(cost+expandedCost(part, anchored), ceiling)
	}
	if n.Anchor != "" {
		anchored[n] = cost
	}
	return cost
}
