package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

// A failure is an error with its kind and its fix.
type failure struct {
	// kind and cause may be nil.
	kind, cause   error
	message, hint string
}

func (f *failure) Error() string {
	if f.cause == nil {
		return f.message
	}
	return f.message + ": " + f.cause.Error()
}

func (f *failure) Hint() string { return f.hint }

func (f *failure) Unwrap() []error {
	return slices.DeleteFunc([]error{f.kind, f.cause}, func(err error) bool { return err == nil })
}

// unexplained reports whether err is a status that has no fix attached yet.
func unexplained(err error) bool {
	return statusOf(err).Status != 0 && !errors.As(err, new(mirror.Hinter))
}

// explainRead gives a failed read of repo its kind and its fix.
func (c *Client) explainRead(ctx context.Context, repo payload.Repo, err error) error {
	if !unexplained(err) {
		return err
	}
	status := statusOf(err)
	switch {
	case answered(err, http.StatusNotFound):
		return &failure{kind: payload.ErrNotFound, cause: err, message: "not found", hint: "check the name, and that " + repo.String() + " still has that tag or digest"}
	case wire.HasStatus(err, http.StatusUnauthorized, http.StatusForbidden):
		hint := c.credentialHint(ctx, repo, "pull from")
		if repo.Host == payload.DockerHub {
			return &failure{kind: payload.ErrDenied, cause: err, message: "access denied",
				hint: "Docker Hub gives the same answer for a repository that does not exist: check the name; if it is private, " + hint}
		}
		return &failure{kind: payload.ErrDenied, cause: err, message: "access denied", hint: hint}
	case answered(err, http.StatusPreconditionFailed):
		return &failure{kind: payload.ErrDenied, cause: err, message: "a policy forbids pulling it",
			hint: "see the signature and vulnerability policies of " + repo.String() + " in the registry"}
	case status.Has(transport.NameInvalidErrorCode):
		return invalidName(repo, err)
	}
	return explainOutage(repo, err)
}

// explainWrite gives a failed write to repo its kind and its fix.
func (c *Client) explainWrite(ctx context.Context, repo payload.Repo, err error) error {
	if !unexplained(err) {
		return err
	}
	project, _, _ := strings.Cut(repo.Path, "/")
	status := statusOf(err)
	switch {
	case status.DiskFull() || answered(err, http.StatusInsufficientStorage):
		return &failure{cause: err, message: repo.Host + " is full", hint: "free some of the storage of " + repo.Host + " or raise its quota, then run the command again"}
	case status.Has(transport.NameInvalidErrorCode):
		return invalidName(repo, err)
	case wire.HasStatus(err, http.StatusUnauthorized, http.StatusForbidden):
		return &failure{kind: payload.ErrDenied, cause: err, message: "push to " + repo.String() + " denied",
			hint: fmt.Sprintf("%s; on Harbor and Quay the project or organisation %q must exist first%s", c.credentialHint(ctx, repo, "push to"), project, depthHint(repo))}
	case answered(err, http.StatusNotFound):
		return &failure{cause: err, message: "the repository " + repo.String() + " does not exist",
			hint: "this registry does not create repositories on push: create it, or use --layout flat, which needs only one"}
	case answered(err, http.StatusMethodNotAllowed):
		return &failure{kind: payload.ErrDenied, cause: err, message: repo.String() + " is read-only",
			hint: "give --to a registry that accepts pushes: a pull-through cache, or a registry in read-only mode, does not"}
	case answered(err, http.StatusRequestEntityTooLarge):
		return &failure{cause: err, message: "too large for " + repo.Host, hint: "raise the size limit of the registry, or of the proxy in front of it"}
	}
	return explainOutage(repo, err)
}

// depthHint continues the hint for a denied push. GitLab and Docker Hub deny a path that has too many parts, and do not say so.
func depthHint(repo payload.Repo) string {
	parts := strings.Count(repo.Path, "/") + 1
	if parts <= 2 {
		return ""
	}
	return fmt.Sprintf("; if the account is right, the path may be too deep for the registry (it has %d parts): use --layout flat, a shorter path in --to, or a map rule in relmirror.yaml", parts)
}

func invalidName(repo payload.Repo, err error) error {
	return &failure{cause: err, message: "the registry refuses the repository name " + repo.String(),
		hint: "the path may be too deep for this registry, or may have to start with a project: change the path in --to, use --layout flat, or add a map rule to relmirror.yaml"}
}

func explainOutage(repo payload.Repo, err error) error {
	status := statusOf(err)
	switch {
	case status.Status == http.StatusTooManyRequests:
		when := "later"
		if wait := status.RetryAfter(); wait > 0 {
			when = "in " + wait.Round(time.Second).String()
		}
		return &failure{cause: err, message: "rate limit reached",
			hint: fmt.Sprintf("run the command again %s, with fewer --jobs, or with credentials for %s that have a higher limit", when, repo.Host)}
	case status.Transient():
		return &failure{cause: err, message: "the server keeps failing", hint: "check the health of " + status.Host + ", then run the command again: it continues where it stopped"}
	}
	return wire.Final(err)
}

func (c *Client) credentialHint(ctx context.Context, repo payload.Repo, verb string) string {
	credential := c.keys.Find(ctx, repo)
	switch {
	case credential.Trouble != nil:
		return fmt.Sprintf("%v; fix that, or add credentials for %s to the file given to --authfile", credential.Trouble, repo.Host)
	case credential.Anonymous():
		return "add credentials for " + repo.Host + " to the file given to --authfile, or log in with docker or podman"
	}
	return fmt.Sprintf("check the name, and that the account from %s may %s %s", credential.Origin, verb, repo)
}

// corruptAttempts is how often content is fetched before its source counts as damaged.
const corruptAttempts = 4

func corrupt(format string, args ...any) error {
	return &failure{
		cause: payload.ErrCorrupt, message: fmt.Sprintf(format, args...),
		hint: "the source registry, or a cache in front of it, holds damaged content: ask the image's publisher to push it again, or copy it from another registry",
	}
}
