package inventory

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// variableDefault matches ${NAME:=DEFAULT} and its relatives.
var variableDefault = regexp.MustCompile(`\$\{(\w+):?[=-]([^{}]+)\}`)

// assumedDefaults warns of each image whose name has the default of a variable that nothing in the release fills.
func assumedDefaults(gathered source.Yield, images []payload.Image, given map[string]string) (problems payload.Problems) {
	lines := map[string][]string{}
	for _, doc := range append(source.Documents(gathered.Files), gathered.Rendered()...) {
		if bytes.Contains(doc.Data, []byte("${")) {
			lines[doc.Path] = strings.Split(string(doc.Data), "\n")
		}
	}
	for _, img := range images {
		for _, at := range img.Origins {
			if at.Line < 1 || at.Line > len(lines[at.File]) {
				continue
			}
			for _, found := range variableDefault.FindAllStringSubmatch(lines[at.File][at.Line-1], -1) {
				if _, isGiven := given[found[1]]; !isGiven && strings.Contains(img.Source.String(), strings.Trim(found[2], `"'`)) {
					p := source.Assumed(at, fmt.Sprintf("the default of %s is assumed, because nothing in the sources sets it", found[1]),
						fmt.Sprintf("give its value with --var %s=VALUE", found[1]))
					p.Image = img.Source.String()
					problems = append(problems, p)
				}
			}
		}
	}
	return problems
}
