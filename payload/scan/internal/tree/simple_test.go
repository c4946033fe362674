package tree

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

func describe(n *Node) string {
	if n.Kind == Null {
		return fmt.Sprintf("null(%s)", n.Value)
	}
	text := fmt.Sprintf("(%d %d %t %q @%d", n.Kind, n.style, n.flow, n.Value, n.offset())
	for _, child := range n.Content {
		text += " " + describe(child)
	}
	return text + ")"
}

// agree reports whether the simple reader took the text, and fails unless the library reads it the same.
func agree(t *testing.T, text string) bool {
	t.Helper()
	s := splice.Root(text, 1).All()
	got, ok := readSimple(s)
	if !ok {
		return false
	}
	want, err := readAny(s, 0)
	if err != nil || len(want) != 1 {
		t.Fatalf("%q was accepted, and the library gives %d documents, %v", text, len(want), err)
	}
	if describe(got) != describe(want[0]) {
		t.Fatalf("%q:\ngot  %s\nwant %s", text, describe(got), describe(want[0]))
	}
	return true
}

func TestSimpleReaderAgreesWithLibrary(t *testing.T) {
	starts := []string{"a: ", "a: ", "b.c/d:  ", "- ", "- ", "- a: ", "- - ", "-   a: ", "null: ", "", "-", "a:"}
	values := []string{
		"", "", "", "x", "x y ", "a:1", "a: 1", "a:", "x # c", "x#c", "# c", "|", "|", "|-", "| ", "|+", ">", `"x"`, `"x" # c`, `"x"#c`, `"x" y`,
		`'x'`, `'x''y'`, `""`, `" # "`, `"\n"`, `"x`, "{}", "[] # c", "[x]", "--flag=1", "- x", "-", "---", "...", "null", "~", "1.5", "$(x)", "&x y", " ",
	}
	breaks := []string{"\n", "\n", "\n", "\n", "\r\n", "\r\n", "\n\n", "\r\n   \r\n"}
	random := rand.New(rand.NewPCG(1, 1))
	accepted := 0
	for range 30_000 {
		var b strings.Builder
		for range 1 + random.IntN(4) {
			b.WriteString(strings.Repeat(" ", []int{0, 0, 0, 1, 2, 2, 4}[random.IntN(7)]))
			b.WriteString(starts[random.IntN(len(starts))] + values[random.IntN(len(values))] + breaks[random.IntN(len(breaks))])
		}
		if agree(t, b.String()[:b.Len()-random.IntN(2)]) {
			accepted++
		}
	}
	if accepted < 1500 {
		t.Errorf("only %d documents were simple enough to compare", accepted)
	}
}

func FuzzSimpleReader(f *testing.F) {
	f.Add("---\na:\n- b: 'c' # d\n  e: |\n    f\n\n     g\n  h: {}\ni:\n  - - j\n")
	f.Add("a:\r\n- b: |\r\n    c\r\n\r\n  d: e\r\n")
	f.Fuzz(func(t *testing.T, text string) { agree(t, text) })
}
