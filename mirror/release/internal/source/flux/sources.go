package flux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// bootstrapName is the name that "flux bootstrap" and the Flux Operator give the cluster's own repository.
const bootstrapName = "flux-system"

const addObjectHint = "add the file that defines it to the sources"

// A reading is the following of one holder.
type reading struct {
	source.Yield
	env    source.Env
	holder object.Object
}

// fail reports that the holder cannot be followed, and returns false.
func (r *reading) fail(cause error, hint string) bool {
	r.Report(source.NotFollowed(r.holder.Origin(), cause, hint))
	return false
}

// folder returns the files of a source, of which the holder wants those at a path. If they cannot be had, that is
// reported, and ok is false.
func (r *reading) folder(ctx context.Context, from link, wanted string) (_ checkout.Folder, ok bool) {
	switch {
	case from.kind == "GitRepository", from.name == bootstrapName && !from.target.Exists():
		return r.gitRepository(from, wanted)
	case !from.target.Exists():
		return checkout.Folder{}, r.fail(from.errMissing(), addObjectHint)
	case from.kind == "OCIRepository":
		return r.ociFolder(ctx, from.target)
	case from.kind == "ExternalArtifact":
		return r.generate(ctx, from)
	case from.kind == "Bucket":
		return r.bucket(from.target.Get("spec"), wanted)
	}
	return checkout.Folder{}, r.fail(fmt.Errorf("%s holds no files", from), "correct its sourceRef")
}

func (r *reading) bucket(spec object.Value, wanted string) (checkout.Folder, bool) {
	address := spec.Get("endpoint").String() + "/" + spec.Get("bucketName").String()
	folder, _, err := r.env.Checkouts.Repository(checkout.Request{URL: address, Path: wanted, From: r.holder.Entry, Own: checkout.Other})
	if err != nil {
		address = payload.HidePasswords(address)
		return folder, r.fail(fmt.Errorf("it needs the files of the bucket %s: %w", address, err), fmt.Sprintf("download them, and add --repo '%s=DIR'", address))
	}
	return folder, true
}

func (r *reading) gitRepository(from link, wanted string) (checkout.Folder, bool) {
	spec := from.target.Get("spec")
	ref := spec.Get("ref")
	fixed := cmp.Or(ref.Get("commit").String(), ref.Get("name").String(), ref.Get("semver").String(), ref.Get("tag").String())
	request := checkout.Request{URL: cmp.Or(spec.Get("url").String(), from.name), Ref: cmp.Or(fixed, ref.Get("branch").String()), Path: wanted, From: r.holder.Entry}
	switch {
	case from.name == bootstrapName:
		request.Own = checkout.Own
	case fixed != "": // The user's checkout may be at any other commit.
		request.Own = checkout.Other
	}
	if include := spec.Get("include"); len(include.Items()) > 0 {
		r.Report(source.NotFollowed(include.Origin(), errors.New("it includes the files of other repositories"), "copy them into the checkout, each to its toPath"))
	}
	return r.Repository(r.env, r.holder.Origin(), request)
}

func (r *reading) ociFolder(ctx context.Context, repository object.Object) (checkout.Folder, bool) {
	d, ok := r.ociLayer(ctx, repository)
	if !ok {
		return checkout.Folder{}, false
	}
	files, err := d.Unpack(r.env.Limits)
	if err != nil {
		return checkout.Folder{}, r.fail(err, "")
	}
	r.Installed = append(r.Installed, d.Image("", repository.Get("spec", "url").Origin()))
	return checkout.Artifact(files, nil), true
}

// ociLayer fetches what an OCIRepository selects, and adds the editor that points it at the mirror.
func (r *reading) ociLayer(ctx context.Context, repository object.Object) (d fetch.Download, ok bool) {
	spec := repository.Get("spec")
	ref := spec.Get("ref")
	repo, err := payload.ParseRepo(strings.TrimPrefix(spec.Get("url").String(), "oci://"))
	if err == nil {
		d, err = r.env.Fetch.Artifact(ctx, fetch.Artifact{
			Repo: repo, Tag: ref.Get("tag").String(), Digest: digest.Digest(ref.Get("digest").String()),
			Range: ref.Get("semver").String(), Filter: ref.Get("semverFilter").String(), MediaType: spec.Get("layerSelector", "mediaType").String(),
		})
	}
	if err != nil {
		return d, r.fail(err, "")
	}
	r.Cover(repository)
	r.Kept = append(r.Kept, spec.Places()...)
	r.Editors = append(r.Editors, func(to source.Mirror) ([]object.Change, payload.Problems) {
		target, moved := to.RenameByTag(d.Source)
		if !moved {
			return nil, nil
		}
		changes := pointAt(spec, "oci://"+target.Repo.String(), to)
		if target.Tag != d.Source.Tag { // The flat layout changes tags. A digest comes before a tag and a range.
			changes = append(changes, ref.Get("digest").Set(d.Digest.String())...)
		}
		return changes, append(warnOfCredentials(spec), warnOfKeyless(spec.Get("verify"))...)
	})
	return d, true
}

// pointAt returns the changes that give a HelmRepository or an OCIRepository an address in the mirror.
func pointAt(spec object.Value, url string, to source.Mirror) []object.Change {
	changes := append(spec.Get("url").Set(url), to.SetPlainHTTP(spec.Get("insecure"))...)
	if provider := spec.Get("provider"); provider.Exists() { // A cloud's login is for that cloud's registry.
		changes = append(changes, provider.Set("generic")...)
	}
	return changes
}

func warnOfCredentials(spec object.Value) (problems payload.Problems) {
	for _, field := range []string{"secretRef", "certSecretRef", "proxySecretRef"} {
		if ref := spec.Get(field); ref.Exists() {
			problems = append(problems, source.Assumed(ref.Origin(),
				fmt.Sprintf("%s is pointed at the mirror, and keeps the %s that it had for upstream", ref.Origin().Object, field),
				fmt.Sprintf("make the Secret %s fit the mirror, or remove %s", ref.Get("name").String(), field)))
		}
	}
	return problems
}

// warnOfKeyless warns of a signature check for which source-controller needs Sigstore's servers.
func warnOfKeyless(verify object.Value) payload.Problems {
	if !verify.Exists() || verify.Get("secretRef").Exists() || verify.Get("trustedRootSecretRef").Exists() {
		return nil
	}
	return payload.Problems{source.Assumed(verify.Origin(),
		verify.Origin().Object+" is pointed at the mirror, and keeps its keyless signature check, for which Flux must reach Sigstore",
		"if the cluster cannot, give it a trustedRootSecretRef, or remove verify and have relmirror check the signature with --certificate-identity")}
}
