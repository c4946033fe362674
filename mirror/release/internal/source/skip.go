package source

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/outdir"
)

// ciNames are the folders and files of continuous integration. Their images run in CI, and not in a cluster.
var ciNames = []string{
	".github", ".gitea", ".forgejo", ".gitlab", ".circleci", ".buildkite", ".woodpecker", ".tekton",
	".gitlab-ci.yml", ".travis.yml", ".drone.yml", ".woodpecker.yml", ".woodpecker.yaml", "azure-pipelines.yml", "bitbucket-pipelines.yml",
}

// A Skipper knows which entries of a folder are no part of a release.
type Skipper struct {
	own []fs.FileInfo
	out fs.FileInfo
}

// Skipper looks up the files that the run reads or writes for itself.
func (e Env) Skipper() (s Skipper) {
	s.out, _ = os.Stat(e.Out) // It need not exist yet.
	for _, name := range e.Skip {
		if info, err := os.Stat(name); err == nil {
			s.own = append(s.own, info)
		}
	}
	return s
}

// IsOutput reports whether a path is the output folder of this run or of another.
func (s Skipper) IsOutput(local string, info fs.FileInfo) bool {
	return info.IsDir() && (os.SameFile(info, s.out) || outdir.Dir(local).IsOutput())
}

// Reason says why an entry is left out, or is empty.
func (s Skipper) Reason(info fs.FileInfo) string {
	if slices.ContainsFunc(s.own, func(own fs.FileInfo) bool { return os.SameFile(info, own) }) {
		return "this run reads it as settings, a lock, a chart or media"
	}
	return reasonByName(info)
}

func reasonByName(info fs.FileInfo) string {
	switch {
	case slices.Contains([]string{".git", ".hg", ".svn"}, info.Name()):
		return "it belongs to version control"
	case slices.Contains(ciNames, info.Name()):
		return "it belongs to continuous integration; name it as a source if its images are needed"
	case !info.IsDir() && !info.Mode().IsRegular():
		return "it is not a regular file"
	}
	return ""
}

// hides is for the folders that followers list. A chart's own files stay, also if the run was given one as values.
func (s Skipper) hides(local string, info fs.FileInfo) bool {
	inChart := files.Exists(filepath.Join(filepath.Dir(local), "Chart.yaml"))
	return s.IsOutput(local, info) || (info.IsDir() && media.Exists(local)) || reasonByName(info) != "" || (s.Reason(info) != "" && !inChart)
}
