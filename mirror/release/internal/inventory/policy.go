package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// codeMissingSignature marks images whose .sig tags a release's ClusterImagePolicy needs and the mirror lacks.
const codeMissingSignature payload.Code = "missing-signature"

// signatureLookups is how many images' signatures are looked for in the mirror at once.
const signatureLookups = 16

// CheckImagePolicies reports the images of each release that its ClusterImagePolicies would stop nodes from
// pulling, because their .sig tags are neither among their attachments nor in the mirror. It checks that the
// tags are there, and not who signed them.
//
// inv's images must be resolved. mirror reads the mirror by the images' source names, and is nil for media.
func CheckImagePolicies(ctx context.Context, inv *payload.Inventory, mirror payload.Reader) (payload.Problems, error) {
	var problems payload.Problems
	for _, r := range inv.Releases {
		for _, policy := range r.ImagePolicies {
			unsigned, err := unsignedByRepo(ctx, covered(inv.Images, r, policy), mirror)
			if err != nil {
				return nil, err
			}
			for repo, images := range unsigned {
				problems = append(problems, policyProblem(policy, repo, images, inv.Options.NoAttachments))
			}
		}
	}
	return problems.Sorted(), nil
}

// covered returns the images that the release names and the policy applies to. The user's own are pulled
// under the mirror's name, and another release's under that release's policy.
func covered(images []payload.Image, r payload.Release, policy payload.ImagePolicy) []payload.Image {
	named := sourcesOf(r.Foreign)
	named[r.Source.Pulled()], named[payload.Ref{Repo: r.Source.Repo, Digest: r.Digest}] = true, true
	for _, c := range r.Components {
		named[c.Image.Pulled()] = true
	}
	var selected []payload.Image
	for _, img := range images {
		applies := slices.ContainsFunc(policy.Scopes, func(scope string) bool { return inScope(img.Source, scope) })
		if applies && len(img.Manifests) > 0 && named[img.Source.Pulled()] {
			selected = append(selected, img)
		}
	}
	return selected
}

// inScope matches as a node's policy.json does: by wildcard domain, host, namespace, repository or whole reference.
func inScope(ref payload.Ref, scope string) bool {
	if domain, wildcard := strings.CutPrefix(scope, "*"); wildcard {
		host, _, _ := strings.Cut(ref.Repo.Host, ":")
		return strings.HasSuffix(host, domain)
	}
	return strings.HasPrefix(ref.Repo.String()+"/", scope+"/") || ref.Pulled().String() == scope
}

// unsignedByRepo returns those of images that lack a signature. They get one problem for each repository, since a
// release has some hundred images in one.
func unsignedByRepo(ctx context.Context, images []payload.Image, mirror payload.Reader) (map[payload.Repo][]payload.Image, error) {
	signed, err := work.MapUntilError(ctx, images, signatureLookups, func(ctx context.Context, img payload.Image) (bool, error) {
		// The attachments are tried alone first, so that the usual run sends no request.
		if attached, _ := hasSignatures(ctx, img, nil); attached {
			return true, nil
		}
		return hasSignatures(ctx, img, mirror)
	})
	unsigned := map[payload.Repo][]payload.Image{}
	for i, img := range images {
		if !signed[i] {
			unsigned[img.Source.Repo] = append(unsigned[img.Source.Repo], img)
		}
	}
	return unsigned, err
}

// hasSignatures reports whether img has a .sig tag or, as Red Hat signs an index, each of its children has.
func hasSignatures(ctx context.Context, img payload.Image, mirror payload.Reader) (bool, error) {
	root := img.Manifests[0]
	if signed, err := hasSignature(ctx, img, root.Digest, mirror); signed || err != nil {
		return signed, err
	}
	for _, child := range root.Children {
		if signed, err := hasSignature(ctx, img, child, mirror); !signed {
			return false, err
		}
	}
	return len(root.Children) > 0, nil
}

func hasSignature(ctx context.Context, img payload.Image, subject digest.Digest, mirror payload.Reader) (bool, error) {
	tag := subject.Algorithm().String() + "-" + subject.Encoded() + ".sig"
	attached := slices.ContainsFunc(img.Attachments, func(a payload.Attachment) bool { return a.Tag == tag })
	if attached || mirror == nil {
		return attached, nil
	}
	_, _, err := mirror.Manifest(ctx, payload.Ref{Repo: img.Source.Repo, Tag: tag})
	switch {
	case errors.Is(err, payload.ErrNotFound), errors.Is(err, payload.ErrDenied): // Some registries deny what is merely absent.
		return false, nil
	case err != nil:
		return false, fmt.Errorf("looking in the mirror for the signature of %s: %w", img.Source, err)
	}
	return true, nil
}

func policyProblem(policy payload.ImagePolicy, repo payload.Repo, unsigned []payload.Image, noAttachments bool) payload.Problem {
	p := payload.Problem{Severity: payload.Finding, Code: codeMissingSignature, Image: repo.String(), Origins: []payload.Origin{policy.Origin}}
	p.Message = fmt.Sprintf("the OpenShift release's %s requires signatures, and the mirror lacks the .sig tags of %s", policy.Origin.Object, unsigned[0].Source)
	if len(unsigned) > 1 {
		p.Message += fmt.Sprintf(" and %d more", len(unsigned)-1)
	}
	p.Hint = "the registry that it was copied from has none either: read the OpenShift release from a registry that has its signatures"
	if noAttachments {
		p.Hint = "run without --no-attachments; a lock or media that was made with it has to be made again"
	}
	switch {
	case policy.Optional:
		p.Severity = payload.Warning
		p.Message += "; this matters only on a cluster whose feature set turns that policy on, such as TechPreviewNoUpgrade"
	case !slices.ContainsFunc(unsigned, func(img payload.Image) bool { return !isBootImage(img) }):
		p.Severity = payload.Warning
		p.Message += "; this matters only for clusters that are hosted on KubeVirt"
	default:
		p.Message += ", so nodes would refuse to pull them"
		p.Hint += fmt.Sprintf("; to go on without them, add to relmirror.yaml: waive: [{code: %s, image: %q}]", codeMissingSignature, repo)
	}
	return p
}

func isBootImage(img payload.Image) bool {
	return !slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Role != payload.RoleBootImage })
}
