package pipeline

import (
	"io/fs"
	"os"
	"slices"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/secrets"
	"github.com/relmirror/relmirror/mirror/registry"
	"github.com/relmirror/relmirror/payload"
)

// credentials returns the files that the run may log in or sign with. None of them is ever a source.
func (r *Run) credentials() secrets.Credentials {
	if r.knownCredentials == nil {
		found := secrets.Files{
			Secret:   slices.Concat(config.Strings(r.AuthFiles), registry.UsualAuthFiles(), r.clusterOptions().CredentialFiles(), r.keyFiles),
			Mixed:    append(config.Strings(slices.Concat(r.CAFiles, r.VerifyKeys, r.ReleaseKeys)), os.Getenv("SSL_CERT_FILE"), r.File),
			CertDirs: config.Strings(r.CertDirs),
		}.Identify()
		r.knownCredentials = &found
	}
	return *r.knownCredentials
}

// stdinIsCredential reports whether standard input was redirected from a credential file.
func (r *Run) stdinIsCredential() bool {
	file, ok := r.Stdin.(interface{ Stat() (fs.FileInfo, error) })
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && r.credentials().Include(info)
}

// leftOutCredential warns of a credential that lay among the sources.
func leftOutCredential(name string) payload.Problem {
	return payload.Problem{
		Severity: payload.Warning, Code: codeSkipped, Origins: []payload.Origin{{File: name}},
		Message: "not scanned, and left out of the release: it is one of this run's own credential files",
		Hint:    "keep credentials outside the sources; if the release needs this content, give it a copy",
	}
}

// neededCredential refuses a credential that a source cannot be read without.
func neededCredential(name, use string) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: codeSecret, Origins: []payload.Origin{{File: name}},
		Message: "it is one of this run's own credential files, and " + use + " would put it into the release",
		Hint:    "give the release a file of its own, with only what the cluster needs",
	}
}
