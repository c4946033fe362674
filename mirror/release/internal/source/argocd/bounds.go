package argocd

import (
	"fmt"
	"io"
	"strings"
	"text/template"
	"text/template/parse"
	"time"

	"github.com/relmirror/relmirror/payload"
)

// execute runs a template within the limits of a chart's rendering.
func execute(t *template.Template, data map[string]any, limits payload.Limits) (string, error) {
	for _, defined := range t.Templates() {
		if defined.Tree != nil {
			addWrites(defined.Root)
		}
	}
	var text strings.Builder
	err := t.Execute(&boundedWriter{to: &text, limits: limits, deadline: time.Now().Add(limits.RenderTime)}, data)
	return text.String(), err
}

// addWrites starts each block with an empty text. Package template can be stopped only by a failed write, and
// a loop need not write.
func addWrites(block *parse.ListNode) {
	if block == nil {
		return
	}
	for _, node := range block.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		addWrites(branch.List)
		addWrites(branch.ElseList)
	}
	block.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, block.Nodes...)
}

// A boundedWriter fails after a deadline, and once it has more text than a file may have.
type boundedWriter struct {
	to       io.Writer
	limits   payload.Limits
	deadline time.Time
	written  int64
}

func (w *boundedWriter) Write(p []byte) (int, error) {
	w.written += int64(len(p))
	switch {
	case time.Now().After(w.deadline):
		return 0, overLimit(fmt.Sprintf("takes longer than the limit of %gs", w.limits.RenderTime.Seconds()), "--max-render-time")
	case w.written > w.limits.FileSize:
		return 0, overLimit(fmt.Sprintf("writes more than the limit of %d bytes", w.limits.FileSize), "--max-file-size")
	}
	return w.to.Write(p)
}

func overLimit(what, flag string) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeLimit, Message: "the ApplicationSet's template " + what,
		Hint: "look for an endless loop; if the template is correct, raise the limit with " + flag,
	}
}
