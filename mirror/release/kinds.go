package release

import (
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/argocd"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/mirror/release/internal/source/compose"
	"github.com/relmirror/relmirror/mirror/release/internal/source/flux"
	"github.com/relmirror/relmirror/mirror/release/internal/source/helmfile"
	"github.com/relmirror/relmirror/mirror/release/internal/source/imagearchive"
	"github.com/relmirror/relmirror/mirror/release/internal/source/kustomization"
	"github.com/relmirror/relmirror/mirror/release/internal/source/rancher"
	"github.com/relmirror/relmirror/mirror/release/internal/source/unfollowed"
)

// kinds are the kinds of source that are recognised among paths, and in what other sources yield.
var kinds = []source.Kind{
	imagearchive.Kind,
	chart.Kind,
	kustomization.Kind,
	flux.Kind,
	argocd.Kind,
	rancher.Kind,
	helmfile.Kind,
	compose.Kind,
	unfollowed.Kind,
}

// renderingKinds are those of an audit, which checks the files that it is given and follows no holder.
var renderingKinds = []source.Kind{imagearchive.Kind, chart.Kind, kustomization.Kind}
