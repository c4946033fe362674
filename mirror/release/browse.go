package release

import (
	"context"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source/catalog"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
	"github.com/relmirror/relmirror/payload/openshift"
)

// BrowseOptions are the options of [Browse].
type BrowseOptions struct {
	Env Env
	// Catalogs are listed whole, or only the packages that they name.
	Catalogs []Catalog
	// Channels are OpenShift update channels.
	Channels []openshift.Channel
}

// A BrowseResult is what upstream offers.
type BrowseResult struct {
	Catalogs []olm.Listing             `json:"catalogs,omitempty"`
	Releases []openshift.ListedRelease `json:"releases,omitempty"`
}

// Browse lists the operators of catalogs and the releases of channels, so that a user can choose among them.
func Browse(ctx context.Context, opts BrowseOptions) (_ *BrowseResult, err error) {
	s := begin(opts.Env, payload.Options{})
	defer s.end(&err)
	env := s.sourceEnv(Input{}, payload.Mirror{})
	remote, err := env.Connect()
	if err != nil {
		return nil, err
	}
	result := &BrowseResult{}
	for _, c := range opts.Catalogs {
		listing, problems := catalog.List(ctx, env, remote.Images, c.entry())
		s.report.Add(problems...)
		result.Catalogs = append(result.Catalogs, listing)
	}
	for _, channel := range opts.Channels {
		releases, err := channel.List(ctx, remote.Web)
		s.report.Add(report.Unreadable(err)...)
		result.Releases = append(result.Releases, releases...)
	}
	if s.report.Blocks() {
		return nil, nil
	}
	return result, nil
}
