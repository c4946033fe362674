// Package keychain finds registry credentials in Docker's and Podman's files and credential helpers.
package keychain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/relmirror/relmirror/payload"
)

// A Credential is what to present to a registry. The zero value is anonymous.
type Credential struct {
	Secret authn.AuthConfig
	// Origin names the entry and the file, or the helper, for messages.
	Origin string
	// Trouble is the failure of a helper, or the fault in an entry, that might have had a credential.
	Trouble error
}

// Anonymous reports whether there is nothing to present.
func (c Credential) Anonymous() bool { return c.Secret == authn.AuthConfig{} }

// A Keychain is safe for concurrent use.
type Keychain struct {
	files   []*file
	helpers *helpers
}

// Load reads the given files, which must exist, and then those of the usual ones that do.
func Load(paths []string) (*Keychain, error) {
	k := &Keychain{helpers: &helpers{timeout: helperTimeout}}
	for i, path := range append(paths[:len(paths):len(paths)], UsualFiles()...) {
		data, err := os.ReadFile(path)
		if i >= len(paths) && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("credential file: %w", err)
		}
		f, err := parseFile(path, data)
		if err != nil {
			return nil, fmt.Errorf("credential file %s: %w", path, err)
		}
		k.files = append(k.files, f)
	}
	return k, nil
}

// Malformed returns an error for each entry that cannot be used. None quotes a secret.
func (k *Keychain) Malformed() (errs []error) {
	for _, f := range k.files {
		errs = append(errs, f.malformed...)
	}
	return errs
}

// UsualFiles returns the files that the environment names, and Docker's and Podman's own.
func UsualFiles() []string {
	under := func(dir, name string) string {
		if dir == "" {
			return ""
		}
		return filepath.Join(dir, name)
	}
	home, _ := os.UserHomeDir()
	var paths []string
	for _, path := range []string{
		os.Getenv("REGISTRY_AUTH_FILE"),
		under(cmp.Or(os.Getenv("DOCKER_CONFIG"), under(home, ".docker")), "config.json"),
		under(os.Getenv("XDG_RUNTIME_DIR"), "containers/auth.json"),
		under(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), under(home, ".config")), "containers/auth.json"),
	} {
		if path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// Find returns the credential of the first file that has one for repo. A helper that fails does not
// stop the search, since the image may be public.
func (k *Keychain) Find(ctx context.Context, repo payload.Repo) Credential {
	host := canonicalHost(repo.Host)
	var trouble error
	for _, f := range k.files {
		found := k.findIn(ctx, f, host, repo.Path)
		if !found.Anonymous() {
			return found
		}
		trouble = cmp.Or(trouble, found.Trouble)
	}
	return Credential{Trouble: trouble}
}

// findIn prefers the most specific: an entry for a path, the host's helper, the host's entry, the store.
func (k *Keychain) findIn(ctx context.Context, f *file, host, path string) Credential {
	for key := host + "/" + path; key != host; key = key[:strings.LastIndex(key, "/")] {
		if found, ok := f.entries[key]; ok {
			return found
		}
	}
	entry, listed := f.entries[host]
	helper := f.helpers[host]
	if helper == "" && entry.Anonymous() {
		helper = f.store
	}
	if helper == "" {
		return entry
	}
	found := k.helpers.ask(ctx, helper, host)
	if found.Anonymous() && listed {
		return entry
	}
	return found
}

func canonicalHost(host string) string {
	switch host = strings.TrimSuffix(strings.ToLower(host), ":443"); host {
	case "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com":
		return payload.DockerHub
	}
	return host
}
