package checkout

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/payload"
)

// Checkouts are the repositories of one run. They are safe for concurrent use.
type Checkouts struct {
	// Either disk is set, or stored and its memory.
	disk   *recorder
	stored *Tree
	memory *memory

	named work.Table[string, Named]
	found work.Memo[Request, Found]
	// answers are the results of found that a stored release needs. disk.mu guards them.
	answers []Found
}

// OnDisk returns the repositories on this machine.
func OnDisk(disk Disk) *Checkouts {
	return &Checkouts{disk: &recorder{
		Disk: disk, files: map[string]payload.Document{}, folders: map[string]bool{}, links: map[string]string{}, extents: map[string]string{},
	}}
}

// FromTree returns the repositories of a stored release.
func FromTree(t *Tree) *Checkouts {
	return &Checkouts{stored: t, memory: newMemory(t.Files, t.Folders, t.Links)}
}

// Around returns all files, for following the relative paths in a file of the folder dir. Its paths are names.
func (c *Checkouts) Around(dir string) Folder { return c.folder("/", dir) }

func (c *Checkouts) folder(root, from string) Folder {
	if c.disk == nil {
		return Folder{store: c.memory, root: root}
	}
	return Folder{store: view{c.disk, from}, root: root}
}

// A Repo says where a git repository is checked out.
type Repo struct {
	// URL may end in #REF, for one branch or tag.
	URL string
	Dir string
}

// A Request asks for the git repository that an object names.
type Request struct {
	// URL is the repository's address. If no object gives one, it is the name by which the repository is known.
	URL string `json:"url"`
	// Ref is the branch, tag or commit, if one is named.
	Ref string `json:"ref,omitempty"`
	// Path is what is wanted of the repository. It tells which folder is the root, where nothing else does.
	Path string `json:"path,omitempty"`
	// From is the entry of the object that asks.
	From string `json:"from"`
	// Own says whether the repository is the one that holds From.
	Own Ownership `json:"own,omitempty"`
}

// Ownership is what a follower knows of whether a repository is the user's own checkout.
type Ownership string

// The states of knowledge.
const (
	Unknown Ownership = ""
	Own     Ownership = "own"
	Other   Ownership = "other"
)

// Found is the answer to a [Request].
type Found struct {
	Request
	Root string `json:"root"`
	// Assumed is set if nothing but Path says that this is the repository.
	Assumed bool `json:"assumed,omitempty"`
}

// ErrNoCheckout means that a repository is not the user's own, and that no [Repo] says where it is.
var ErrNoCheckout = errors.New("it is not checked out here")

// Repository returns the checkout of a git repository.
func (c *Checkouts) Repository(r Request) (_ Folder, assumed bool, _ error) {
	r.URL, r.Path, r.From = Canonical(r.URL), path.Clean("./"+r.Path), path.Join("/", r.From)
	found, err := c.found.Do(r, func() (Found, error) {
		if c.disk != nil {
			return c.search(r)
		}
		return c.stored.answer(r)
	})
	return c.folder(found.Root, found.Root), found.Assumed, err
}

// answer repeats what the run that stored the tree found. That has no From if the entry lay outside the tree.
func (t *Tree) answer(r Request) (Found, error) {
	for _, from := range []string{r.From[1:], ""} {
		r.From = from
		if i := slices.IndexFunc(t.Found, func(f Found) bool { return f.Request == r }); i >= 0 {
			return Found{Request: r, Root: path.Join("/", t.Found[i].Root), Assumed: t.Found[i].Assumed}, nil
		}
	}
	return Found{}, ErrNoCheckout
}

var addressParts = regexp.MustCompile(`^(?:[\w+]+://(?:[^/@]*@)?([^/:]*)(?::\d+)?|[^/@]*@([^/:]*):)?/?([^?]*?)(?:\.git)?/*(?:\?.*)?$`)

// Canonical returns "host/path" for any form of a git repository's address, and so without credentials.
func Canonical(url string) string {
	parts := addressParts.FindStringSubmatch(strings.ToLower(url))
	if parts == nil {
		return url
	}
	return path.Join(parts[1]+parts[2], parts[3])
}

func (c *Checkouts) search(r Request) (Found, error) {
	found := Found{Request: r, Root: c.givenRoot(r)}
	if found.Root == "" && r.Own != Other && r.From != "/" {
		found.Root, found.Assumed = c.ownRoot(r)
	}
	if found.Root == "" {
		return found, ErrNoCheckout
	}
	if _, err := os.Stat(localPath(found.Root)); err != nil {
		return found, fmt.Errorf("--repo: %w", err)
	}
	view{c.disk, found.Root}.record(found.Root, func() { c.answers = append(c.answers, found) })
	return found, nil
}

// givenRoot returns the folder that the user gave for the repository, if any. One for its ref comes first.
func (c *Checkouts) givenRoot(r Request) (root string) {
	for _, repo := range c.disk.Repos {
		url, ref, _ := strings.Cut(repo.URL, "#")
		if Canonical(url) == r.URL && (ref == r.Ref || (ref == "" && root == "")) {
			root = Name(repo.Dir)
		}
	}
	return root
}

// ownRoot returns the root of the checkout that holds r.From, if that is the repository which r asks for.
func (c *Checkouts) ownRoot(r Request) (root string, assumed bool) {
	git := gitCheckout(r.From)
	isRemote := slices.Contains(git.remotes, r.URL)
	switch inGit := git.root != "" && exists(path.Join(git.root, r.Path)); {
	case inGit && (r.Own == Own || isRemote):
		return git.root, r.Own != Own && !slices.Contains([]string{"", "HEAD", git.branch}, r.Ref)
	// Every repository has a root, and one with remotes has said which it is.
	case r.Own != Own && (r.Path == "." || (len(git.remotes) > 0 && (inGit || isRemote))):
		return "", false
	}
	named := c.namedAbove(r.From)
	for _, root := range candidateRoots(named, r.From, git.root) {
		// A path such as "production" is found in many folders, so it alone does not make a root of one below named.
		if exists(path.Join(root, r.Path)) && (r.Own == Own || Contains(root, named) || strings.Contains(r.Path, "/")) {
			return root, r.Own != Own || !Contains(named, root)
		}
	}
	if r.Own == Own {
		return cmp.Or(git.root, named), false // It lacks the path, which the caller reports.
	}
	return "", false
}

// candidateRoots returns named, then the folders from there down to from, then those above it. They stop
// at the git checkout, and before a home folder, so that a path in a manifest cannot lead to private files.
func candidateRoots(named, from, git string) (roots []string) {
	for dir := from; dir != named && Contains(named, dir); dir = path.Dir(dir) {
		roots = append(roots, dir)
	}
	roots = append(roots, named)
	slices.Reverse(roots)
	home, _ := os.UserHomeDir() // Without one, this is the working directory.
	for dir := path.Dir(named); Contains(git, dir) && dir != "/" && !Contains(dir, Name(home)); dir = path.Dir(dir) {
		roots = append(roots, dir)
	}
	return roots
}

// namedAbove returns the highest folder that the user named and that contains dir, or else dir.
func (c *Checkouts) namedAbove(dir string) string {
	highest := dir
	for ; dir != "/"; dir = path.Dir(dir) {
		if _, isNamed := c.named.Get(dir); isNamed {
			highest = dir
		}
	}
	return highest
}

var remoteURL = regexp.MustCompile(`(?m)^\s*url\s*=\s*(\S+)`)

// A workTree is a git checkout. Its remotes and its branch may be unknown, as in a linked work tree.
type workTree struct {
	root, branch string
	remotes      []string
}

// gitCheckout returns the checkout that holds dir. Its root is empty if there is none.
func gitCheckout(dir string) (git workTree) {
	for ; dir != "/" && git.root == ""; dir = path.Dir(dir) {
		if exists(dir + "/.git") {
			git.root = dir
		}
	}
	if git.root == "" {
		return git
	}
	config, _ := os.ReadFile(localPath(git.root + "/.git/config"))
	for _, remote := range remoteURL.FindAllSubmatch(config, -1) {
		git.remotes = append(git.remotes, Canonical(string(remote[1])))
	}
	head, _ := os.ReadFile(localPath(git.root + "/.git/HEAD"))
	git.branch = strings.TrimPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/")
	return git
}

func exists(name string) bool { return files.Exists(localPath(name)) }
