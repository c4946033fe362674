package release

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/internal/certs"
	"github.com/relmirror/relmirror/mirror/release/internal/ocmirror"
	"github.com/relmirror/relmirror/mirror/release/internal/output"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

// A Target is a mirror, and how a release is to name it.
type Target struct {
	// To is the mirror, as HOST[/PATH].
	To string
	// Layout is [payload.LayoutPath] by default. Map overrides it for some repositories.
	Layout payload.Layout
	Map    []payload.MapRule
	// Name owns the release's keep tags, records and cluster objects. The default is [payload.DefaultOwner].
	Name string
	// Pin is the form of rewritten references; [payload.PinBoth] by default.
	Pin payload.Pin
	// AllowFallback lets nodes try upstream when the mirror lacks an image.
	AllowFallback bool
	// Nodes limits the node configuration and its notes to these kinds of node. The default is all.
	Nodes []payload.NodeType
}

// Mirror returns the mirror that the target describes, or what is wrong with it.
func (t Target) Mirror() (payload.Mirror, error) { return t.mirrorWith(ocmirror.Repositories{}) }

// placingReleases returns to with places for the repositories of releases, in a layout that needs to know them.
func placingReleases(to payload.Mirror, releases []payload.Release) payload.Mirror {
	return ocmirror.Repositories{}.Place(to, releases)
}

// mirrorWith is [Target.Mirror] for a mirror that has its OpenShift releases in adopted.
func (t Target) mirrorWith(adopted ocmirror.Repositories) (payload.Mirror, error) {
	if t.To == "" {
		return payload.Mirror{}, report.Usagef("no mirror was named: add --to HOST[/PATH]")
	}
	if strings.IndexAny(t.To, "/.~") == 0 {
		return payload.Mirror{}, report.Usagef("--to: %q is a path, and not a registry's HOST[/PATH]: to copy images to a directory, use pack --media DIR", t.To)
	}
	m, err := payload.ParseMirror(t.To)
	if err != nil {
		return payload.Mirror{}, report.Usagef("--to: %w", err)
	}
	m.Layout, m.Owner = cmp.Or(t.Layout, m.Layout), cmp.Or(t.Name, m.Owner)
	for _, rule := range t.Map {
		// A target may be written in full. It is kept relative, so that it holds for any mirror.
		target := strings.TrimPrefix(strings.Trim(rule.Target, "/"), m.String()+"/")
		m.Map = append(m.Map, payload.MapRule{Source: strings.TrimRight(rule.Source, "/"), Target: target})
	}
	if err := m.Validate(); err != nil {
		return payload.Mirror{}, report.Usagef("%w", err)
	}
	return adopted.Place(m, nil), nil
}

// withDefaultsOf returns the target with a locked mirror's layout, name and map rules where it has none of its own.
func (t Target) withDefaultsOf(locked payload.Mirror) Target {
	t.Layout, t.Name = cmp.Or(t.Layout, locked.Layout), cmp.Or(t.Name, locked.Owner)
	if t.Map == nil {
		t.Map = locked.Map
	}
	return t
}

// placement returns where a lock's images are: where it says, unless the target names another mirror.
func (t Target) placement(lock *payload.Lock) (*payload.Placement, error) {
	if placed := lock.Placement; placed != nil {
		if named, _ := payload.ParseMirror(t.To); t.To == "" || named.String() == placed.Mirror.String() {
			return placed, nil
		}
		t = t.withDefaultsOf(placed.Mirror)
	}
	to, err := t.Mirror()
	if err != nil {
		return nil, err
	}
	placement, collisions := payload.Place(lock.Content.Images, placingReleases(to, lock.Content.Releases))
	if len(collisions) > 0 {
		return nil, collisions
	}
	return placement, nil
}

// output returns the target for nodes that reach to with the certificates in ca, or without TLS.
func (t Target) output(to payload.Mirror, ca []byte, plainHTTP bool) output.Target {
	return output.Target{Mirror: to, Pin: t.Pin, Config: rewrite.ConfigOptions{CA: ca, PlainHTTP: plainHTTP, AllowFallback: t.AllowFallback, Nodes: t.Nodes}}
}

// assumedOutput is output for a mirror that is not contacted: every CA file of env is taken to be its CA.
func (t Target) assumedOutput(to payload.Mirror, env Env) (output.Target, error) {
	var authorities []byte
	for _, file := range env.CAFiles {
		certificates, err := certs.Read(file)
		if err != nil {
			return output.Target{}, report.Unreadable(fmt.Errorf("--ca-file: %w", err))
		}
		authorities = append(authorities, certificates...)
	}
	return t.output(to, authorities, slices.Contains(env.PlainHTTP, to.Host)), nil
}
