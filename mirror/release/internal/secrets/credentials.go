// Package secrets keeps secrets out of what a release stores. [Credentials] are the files that a run logs
// in with, and are never sources. [Find] looks for other secrets in the sources that remain.
package secrets

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

// Files names the files that a run may log in with. They need not exist.
type Files struct {
	// Secret are credentials whatever they hold.
	Secret []string
	// MaybeSecret are credentials only if they hold a private key or a password in a URL, as a CA bundle or a
	// configuration file can.
	MaybeSecret []string
	// CertDirs are laid out as Docker's certs.d.
	CertDirs []string
}

// Credentials is a set of files. It knows each under any name: through a symbolic or a hard link too.
type Credentials []fs.FileInfo

// Identify looks the files up. It opens no pipe, since a pipe can be read only once.
func (f Files) Identify() Credentials {
	secret, maybeSecret := slices.Clone(f.Secret), slices.Clone(f.MaybeSecret)
	for _, name := range hostFiles(slices.Concat(f.CertDirs, usualCertDirs())) {
		if filepath.Ext(name) == ".key" {
			secret = append(secret, name)
		} else {
			maybeSecret = append(maybeSecret, name)
		}
	}
	var found Credentials
	for i, name := range slices.Concat(secret, maybeSecret) {
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && (i < len(secret) || holdsCredential(name)) {
			found = append(found, info)
		}
	}
	return found
}

// usualCertDirs are where Docker and Podman keep the client keys for the registries that a run talks to.
func usualCertDirs() []string {
	dirs := []string{"/etc/docker/certs.d", "/etc/containers/certs.d"}
	if home, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(home, ".docker/certs.d"), filepath.Join(home, ".config/docker/certs.d"), filepath.Join(home, ".config/containers/certs.d"))
	}
	return dirs
}

// hostFiles lists DIR/HOST/FILE for each of dirs.
func hostFiles(dirs []string) (names []string) {
	for _, dir := range dirs {
		within, _ := fs.Glob(os.DirFS(dir), "*/*") // Only a bad pattern is an error.
		for _, name := range within {
			names = append(names, filepath.Join(dir, name))
		}
	}
	return names
}

func holdsCredential(name string) bool {
	data, _ := os.ReadFile(name) // What cannot be read cannot become a source either.
	text := string(payload.Text(data))
	return strings.Contains(text, "PRIVATE KEY") || payload.HidePasswords(text) != text
}

// Include reports whether info is one of the credentials.
func (c Credentials) Include(info fs.FileInfo) bool {
	return slices.ContainsFunc(c, func(credential fs.FileInfo) bool { return os.SameFile(credential, info) })
}

// LeftOut warns of a credential that lay among the sources.
func LeftOut(name string) payload.Problem {
	return report.At(name, payload.Warning, report.CodeSkipped,
		"not scanned, and left out of the release: it is one of this run's own credential files",
		"keep credentials outside the sources; if the release needs this content, put a copy of the file among the sources")
}

// Refuse is the problem of a credential that a source cannot be read without.
func Refuse(name, use string) payload.Problem {
	return report.At(name, payload.BadInput, report.CodeSecret,
		"it is one of this run's own credential files, and "+use+" would put it into the release",
		"make the sources use a separate file, which holds only the credentials that the cluster needs")
}
