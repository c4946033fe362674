package find

import (
	"regexp"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

const pullOptions = `(?:\s+(?:(?:--platform|--arch|--os|--variant|--authfile|--creds|--namespace|-n|--user|-u|--hosts-dir)\s+\S+|-\S+))*`

// anySpace makes a pattern take a no-break space, as in a command copied from a web page, for white space.
var anySpace = strings.NewReplacer(`[^\s`, `[^\x{a0}\s`, `\s`, `[\s\x{a0}]`, `\S`, `[^\s\x{a0}]`)

// pullCommand matches a whole command that pulls one image, and gives the image. A sentence about pulling does not match.
var pullCommand = regexp.MustCompile(anySpace.Replace(`(?:^|[;&|]\s*|\b(?:RUN|then|do)\s+)(?:[$>%]\s+)?(?:sudo\s+)?(?:(?:k3s|k0s|microk8s)\s+)?` +
	`(?:docker|podman|nerdctl|crictl|buildah|ctr)` + pullOptions + `(?:\s+(?:images?|i))?\s+pull` + pullOptions +
	`\s+["']?(?:docker://)?([^\s"';&|]+)["']?` + pullOptions + `\s*(?:$|[;&|\\]|\d?>)`))

// nextPull finds the first command in line that pulls an image. rest follows it, and whole says that the line is nothing else.
func nextPull(line splice.Span) (name, rest splice.Span, whole, found bool) {
	if !strings.Contains(line.String(), "pull") {
		return name, line, false, false
	}
	at := pullCommand.FindStringSubmatchIndex(line.String())
	if at == nil {
		return name, line, false, false
	}
	return line.Slice(at[2], at[3]), line.From(at[3]), at[0] == 0 && strings.Trim(line.From(at[1]).String(), ` &\`) == "", true
}

// pulledImage returns the image of a line that is one pull command.
func pulledImage(line splice.Span) (splice.Span, bool) {
	name, _, whole, _ := nextPull(line)
	return name, whole
}

var plainPull = regexp.MustCompile(`^(docker|podman|nerdctl|crictl) pull [^$&|;<>{\\]*$`)

// isMistypedPull reports whether a line is a pull command with no shell syntax, and yet names no valid image.
func isMistypedPull(line splice.Span) bool {
	name, _, _, found := nextPull(line)
	return plainPull.MatchString(line.String()) && (!found || !mayBeListed(name.String()))
}

// command reads a line of a script. What it pulls is an image, even under a name that has no tag and no host.
func (w *walker) command(line splice.Span, p place) {
	for w.err == nil {
		name, rest, _, found := nextPull(line)
		if !found {
			break
		}
		if text := name.String(); p.excluded || !mayBeListed(text) || shape.Cut(text).LooksLikeImage() {
			w.line(line.Slice(0, rest.Start-line.Start), p)
		} else {
			w.line(line.Slice(0, name.Start-line.Start), p)
			w.reference(name, nil, place{role: p.role, evidence: required, sample: true, quiet: true, why: "a command pulls it"})
		}
		line = rest
	}
	w.line(line, p)
}
