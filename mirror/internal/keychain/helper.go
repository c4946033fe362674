package keychain

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker-credential-helpers/credentials"
	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

const (
	// helperTimeout leaves a person time to unlock a key ring.
	helperTimeout = 30 * time.Second
	// helperMemory is short because cloud helpers hand out passwords that expire.
	helperMemory = 2 * time.Minute
)

// helpers runs docker-credential-* programs, and remembers their answers.
type helpers struct {
	timeout time.Duration

	answers work.Memo[question, *answer]
}

type question struct{ helper, host string }

type answer struct {
	mu         sync.Mutex
	credential Credential
	expires    time.Time
}

func (h *helpers) ask(ctx context.Context, helper, host string) Credential {
	a, _ := h.answers.Do(question{helper, host}, func() (*answer, error) { return &answer{}, nil })

	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Now().Before(a.expires) {
		return a.credential
	}
	program := "docker-credential-" + helper
	secret, err := h.run(ctx, program, host)
	switch {
	case err == nil:
		a.credential = Credential{Secret: secret, Origin: program}
	case a.credential.Anonymous():
		a.credential = Credential{Trouble: fmt.Errorf("%s failed: %w", program, err)}
	}
	if ctx.Err() == nil {
		a.expires = time.Now().Add(helperMemory)
	}
	return a.credential
}

// run keeps the program's output out of its errors, since that may hold a secret. Docker's own client
// quotes that output, has no time limit, and writes to standard error.
func (h *helpers) run(ctx context.Context, program, host string) (none authn.AuthConfig, err error) {
	if strings.ContainsAny(program, `/\`) {
		return none, exec.ErrNotFound
	}
	if host == payload.DockerHub {
		host = authn.DefaultAuthKey
	}
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, credentials.ActionGet)
	cmd.Stdin, cmd.WaitDelay = strings.NewReader(host), time.Second
	out, err := cmd.Output()
	var reply credentials.Credentials
	switch {
	case ctx.Err() != nil:
		return none, fmt.Errorf("no answer within %s", h.timeout)
	case credentials.IsErrCredentialsNotFoundMessage(string(out)):
		return none, nil
	case err != nil:
		return none, err
	case json.Unmarshal(out, &reply) != nil:
		return none, fmt.Errorf("its answer for %s is not JSON", host)
	case reply.Username == "<token>":
		return authn.AuthConfig{IdentityToken: reply.Secret}, nil
	}
	return authn.AuthConfig{Username: reply.Username, Password: reply.Secret}, nil
}
