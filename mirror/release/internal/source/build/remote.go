package build

import (
	"cmp"
	"context"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// vendorDir is where a kustomization's folder gets the files that it named by URL.
const vendorDir = "vendored"

var (
	// IsRemote matches what Kustomize downloads or clones: a URL, git's user@host form, or a path on GitHub.
	IsRemote = regexp.MustCompile(`(?i)^(git::)?((https?|ssh|file)://|[a-z][a-z0-9-]*@\S+$|github\.com[/:])`).MatchString
	// gitAddresses split an address into a repository and a folder, by the rules that Kustomize tries in turn.
	gitAddresses = []*regexp.Regexp{
		regexp.MustCompile(`^(.*/_git/[^/]+)/*(.*)$`),
		regexp.MustCompile(`^(.*?[^:/])//(.*)$`),
		regexp.MustCompile(`^(.*?\.git)(?:/(.*))?$`),
		regexp.MustCompile(`^((?:\w+://)?[^/:]+(?::\d+)?[/:][^/]+/[^/]+)/?(.*)$`),
		regexp.MustCompile(`^(.*)()$`),
	}
	// gitOnly matches the addresses that cannot be a file's.
	gitOnly = regexp.MustCompile(`[^:]//|\.git(/|\?|$)|/_git/|[?&](ref|version)=|^https?://(github\.com|gitlab\.com|bitbucket\.org)/`)
	// manifestURL matches the addresses that are surely a file's.
	manifestURL = regexp.MustCompile(`(?i)^https?://[^?]*\.(ya?ml|json)(\?|$)`)
)

// loadRemote returns the local path that takes the place of an entry. If it cannot be had, that is reported, and
// the path is "": the rest of the build is still worth knowing.
func (l *loader) loadRemote(ctx context.Context, k *kustomization, entry object.Value) string {
	l.yield.Holders = append(l.yield.Holders, entry)
	address := entry.String()
	if manifestURL.MatchString(address) || (strings.HasPrefix(address, "http") && !gitOnly.MatchString(address)) {
		return l.download(ctx, k, entry)
	}
	request := GitRequest(address)
	request.From = l.Entry
	folder, ok := l.yield.Repository(l.env, entry.Origin(), request)
	if !ok {
		return ""
	}
	return path.Join(strings.Repeat("../", strings.Count(k.dir, "/")), l.files.mount(folder), path.Join("/", request.Path))
}

// GitRequest returns the repository and the folder that a remote base names.
func GitRequest(address string) checkout.Request {
	address, rawQuery, _ := strings.Cut(strings.TrimPrefix(address, "git::"), "?")
	query, _ := url.ParseQuery(rawQuery) // What parses is enough.
	request := checkout.Request{Ref: cmp.Or(query.Get("ref"), query.Get("version")), Own: checkout.Other}
	for _, form := range gitAddresses {
		if parts := form.FindStringSubmatch(address); parts != nil {
			request.URL, request.Path = parts[1], parts[2]
			break
		}
	}
	return request
}

// download fetches a file. A mirror cannot serve it, so the repository gains a copy.
func (l *loader) download(ctx context.Context, k *kustomization, entry object.Value) string {
	d, err := l.env.Fetch.File(ctx, entry.String())
	if err != nil {
		l.yield.Report(source.NotFollowed(entry.Origin(), err, "download the file into the repository, and name it by its path"))
		return ""
	}
	local := path.Join(vendorDir, d.LocalPath())
	if dir := l.files.name(k.dir); dir != "" {
		l.vendored = append(l.vendored, path.Join(dir, local))
		l.yield.Added = append(l.yield.Added, payload.Document{Path: path.Join(dir, local), Data: d.Data})
	}
	l.yield.Edit(func(source.Mirror) []object.Change { return entry.Set(local) })
	return l.make(k, d.Data)
}
