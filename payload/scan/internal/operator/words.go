package operator

import (
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/shape"
)

var (
	// commonWords do not tell one operator, resource or image from another.
	commonWords = strings.Fields(`api app apps base cloud cluster com config configuration container controller default deployment dev docker image images
		img instance io k8s kube kubernetes library manager name net openshift operator org related repo repository server service set sigs spec
		system tag template value version x`)
	// helperWords name what runs beside an operand, and is not the operand itself.
	helperWords = strings.Fields(`agent alpine backup bash busybox certgen cleanup curl exporter fluent fluentbit hook init kubectl
		logging metrics monitor monitoring pause probe proxy readinessprobe reload reloader restore sidecar tools util utils webhook`)
)

// wordsOf returns the telling words of a name.
func wordsOf(name string) []string {
	return slices.DeleteFunc(shape.Words(strings.ReplaceAll(name, "/", " ")), func(word string) bool {
		return len(word) < 2 || slices.Contains(commonWords, word)
	})
}

// resemble reports whether two names share a word, or one has a word within one of the other, as "postgres" is
// within "postgresql".
func resemble(a, b []string) bool {
	const minLength = 4 // Shorter words turn up within others by chance.
	return slices.ContainsFunc(a, func(x string) bool {
		return slices.ContainsFunc(b, func(y string) bool {
			return x == y || (min(len(x), len(y)) >= minLength && (strings.Contains(x, y) || strings.Contains(y, x)))
		})
	})
}

// isHelper reports whether a name is that of a helper, unless the subject is that very helper.
func isHelper(name, subject []string) bool {
	return slices.ContainsFunc(name, func(word string) bool { return slices.Contains(helperWords, word) && !slices.Contains(subject, word) })
}

// IsNamedLike reports whether a repository's name resembles what tells an image field from the resource's main one.
func IsNamedLike(repository, field, mainField string) bool {
	words := slices.DeleteFunc(wordsOf(field), func(word string) bool { return slices.Contains(wordsOf(mainField), word) })
	return resemble(wordsOf(path.Base(repository)), words)
}

// IsOperand reports whether the image with that repository path may be what a resource runs, and whether it is named
// like the resource's kind or API group.
func IsOperand(repository, kindAndGroup string) (may, namedAlike bool) {
	subject := wordsOf(kindAndGroup)
	may = !isHelper(wordsOf(path.Base(repository)), subject)
	return may, may && resemble(wordsOf(repository), subject)
}
