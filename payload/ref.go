package payload

import (
	_ "crypto/sha256" // go-digest accepts only algorithms that are linked in.
	_ "crypto/sha512"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
)

// DockerHub is the host of every name that has none.
const DockerHub = "docker.io"

// LocalHost is the host of artifacts that have no upstream name, such as a chart read from a directory.
// It is never dialled and appears in no mirror name.
const LocalHost = "relmirror.invalid"

// A Repo is a repository. Host is lower case and keeps its port, because runtimes treat
// "host:443" and "host" as different registries.
type Repo struct {
	Host, Path string
}

// ParseRepo reads a repository name without tag or digest, normalised as by [ParseRef].
func ParseRepo(s string) (Repo, error) {
	ref, err := parse(s)
	if err != nil {
		return Repo{}, err
	}
	if ref.Tag != "" || ref.Digest != "" {
		return Repo{}, fmt.Errorf("%q is not a repository: remove the tag or digest", s)
	}
	return ref.Repo, nil
}

func (r Repo) String() string { return r.Host + "/" + r.Path }

// MarshalText writes the form that [ParseRepo] reads.
func (r Repo) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText validates as [ParseRepo] does.
func (r *Repo) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRepo(string(text))
	return err
}

// A Ref names an image by tag, by digest, or by both. It is comparable.
type Ref struct {
	Repo   Repo
	Tag    string
	Digest digest.Digest
}

// ParseRef reads an image reference as a container runtime does, and normalises it: explicit host,
// "library/" for Docker Hub's own images, and the tag "latest" where there is neither tag nor digest.
func ParseRef(s string) (Ref, error) {
	ref, err := parse(s)
	if err == nil && ref.Tag == "" && ref.Digest == "" {
		ref.Tag = "latest"
	}
	return ref, err
}

func parse(s string) (Ref, error) {
	named, err := reference.ParseNormalizedNamed(s)
	if err != nil {
		if err := rejectCredentials(s); err != nil {
			return Ref{}, err
		}
		return Ref{}, fmt.Errorf("%q is not an image reference: %w", s, explain(s, err))
	}
	ref := Ref{Repo: Repo{Host: reference.Domain(named), Path: reference.Path(named)}}
	if lower := strings.ToLower(ref.Repo.Host); lower != ref.Repo.Host {
		// The grammar takes a first part with a capital letter for a host. In lower case it would be a Docker Hub user,
		// and so another image.
		if !strings.ContainsAny(lower, ".:") {
			return Ref{}, fmt.Errorf("%q is not an image reference: the name must be lower case", s)
		}
		return parse(lower + s[len(lower):])
	}
	// The grammar takes a first part that is no valid host, such as "a_b.test", for part of the path.
	if ref.Repo.Host == "" {
		return Ref{}, fmt.Errorf("%q is not an image reference: the host name is not valid", s)
	}
	if tagged, ok := named.(reference.Tagged); ok {
		ref.Tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		ref.Digest = digested.Digest()
	}
	return ref, nil
}

// loginForm matches USER:PASSWORD@HOST. NAME:TAG@DIGEST looks alike, so the host must have a dot or a port.
var loginForm = regexp.MustCompile(`^(?:\w+://)?[^/@:\s]+:\S*@((?:[\w-]+\.[\w.-]+(?::\d+)?|[\w-]+:\d{2,5}|localhost)(?:/[^@]*)?)$`)

// rejectCredentials keeps a password that was written into a name out of the error, and so out of logs.
func rejectCredentials(s string) error {
	if parts := loginForm.FindStringSubmatch(s); parts != nil && !strings.HasPrefix(parts[1], "sha256:") {
		return fmt.Errorf("a name cannot hold a user and password: write %s, and put those in a credential file (--authfile)", parts[1])
	}
	return nil
}

// explain names the usual mistakes, for all of which the reference library has one error.
func explain(s string, err error) error {
	_, sum, pinned := strings.Cut(s, "@")
	switch {
	case strings.Contains(s, "://"):
		return errors.New("remove the scheme")
	case strings.ContainsAny(s, " \t\r\n"):
		return errors.New("it contains white space")
	case strings.HasSuffix(s, ":"):
		return errors.New("the tag after the colon is empty")
	case pinned && digest.Digest(sum).Validate() != nil:
		return errors.New("the digest must be sha256: and 64 hexadecimal digits")
	case reference.ReferenceRegexp.MatchString(strings.ToLower(s)) && !reference.ReferenceRegexp.MatchString(s):
		return errors.New("the name must be lower case")
	case errors.Is(err, reference.ErrReferenceInvalidFormat):
		return errors.New("the form is [HOST/]PATH[:TAG][@DIGEST]")
	}
	return err
}

// String gives "host/path[:tag][@digest]".
func (r Ref) String() string {
	s := r.Repo.String()
	if r.Tag != "" {
		s += ":" + r.Tag
	}
	if r.Digest != "" {
		s += "@" + r.Digest.String()
	}
	return s
}

// Pulled returns r as a container runtime asks for it: without the tag, if it has a digest.
func (r Ref) Pulled() Ref {
	if r.Digest != "" {
		r.Tag = ""
	}
	return r
}

// IsZero reports whether r names nothing.
func (r Ref) IsZero() bool { return r == Ref{} }

// MarshalText writes the form that [ParseRef] reads.
func (r Ref) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText validates as [ParseRef] does.
func (r *Ref) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRef(string(text))
	return err
}

func compareRefs(a, b Ref) int { return strings.Compare(a.String(), b.String()) }
