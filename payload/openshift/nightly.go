package openshift

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/weburl"
)

// A Nightly selects the latest accepted build of a release stream.
type Nightly struct {
	// Stream is as "4.18.0-0.nightly" or "4.18.0-0.nightly-arm64".
	Stream string
	// Controller is the release controller. The default is OpenShift CI's for the stream's architecture.
	Controller string
}

// Validate reports what is wrong with n, without the network.
func (n Nightly) Validate() error {
	_, err := n.address()
	return err
}

func (n Nightly) address() (*url.URL, error) {
	if n.Stream == "" || strings.Contains(n.Stream, "/") {
		return nil, fmt.Errorf("%q is not a release stream, such as 4.18.0-0.nightly", n.Stream)
	}
	arch := "amd64"
	for _, other := range []string{"arm64", "ppc64le", "s390x", "multi"} {
		if strings.HasSuffix(n.Stream, "-"+other) {
			arch = other
		}
	}
	controller, err := weburl.Parse(cmp.Or(n.Controller, "https://"+arch+".ocp.releases.ci.openshift.org"))
	if err != nil {
		return nil, err
	}
	return controller.JoinPath("api/v1/releasestream", n.Stream, "latest"), nil
}

// Latest returns the build's release image. The error is a [payload.Problem].
func (n Nightly) Latest(ctx context.Context, client *http.Client) (payload.Ref, error) {
	address, err := n.address()
	if err != nil {
		return payload.Ref{}, badSelection(err.Error(), "")
	}
	build, err := getJSON[struct {
		Name     string `json:"name"`
		Phase    string `json:"phase"`
		PullSpec string `json:"pullSpec"`
	}](ctx, client, address)
	if errors.Is(err, payload.ErrNotFound) {
		return payload.Ref{}, badSelection("the stream "+n.Stream+" has no accepted build at "+address.Host, "check its name, as in 4.18.0-0.nightly")
	}
	if err == nil && build.Phase != "" && build.Phase != "Accepted" {
		err = fmt.Errorf("its latest build, %s, is %s and not Accepted", build.Name, build.Phase)
	}
	ref, badRef := payload.ParseRef(build.PullSpec)
	if err := cmp.Or(err, badRef); err != nil {
		return payload.Ref{}, failedSelection("stream "+n.Stream, err)
	}
	return ref, nil
}
