package emit

import (
	"fmt"
	"slices"
	"strings"
)

// A hostRoute is the routes of one source host, for the formats that match on nothing finer.
type hostRoute struct {
	host   string
	routes []*route
}

func (p *plan) hosts() []hostRoute {
	var hosts []hostRoute
	for _, r := range p.routes {
		if len(hosts) == 0 || hosts[len(hosts)-1].host != r.source.Host {
			hosts = append(hosts, hostRoute{host: r.source.Host})
		}
		last := &hosts[len(hosts)-1]
		last.routes = append(last.routes, r)
	}
	return hosts
}

// mirror returns the one registry that takes the whole host.
func (h hostRoute) mirror(p *plan) (string, *limitation) {
	if slices.Contains(p.mirrors, h.host) {
		return "", &limitation{
			fmt.Sprintf("this format redirects a whole registry at once, and %s is a source of images and also the mirror's host", h.host),
			fmt.Sprintf("if nodes can pull that host's images from where they are, --exclude each of them, as in --exclude %s", h.routes[0].source),
		}
	}
	mirror := h.routes[0].target.Host
	if slices.ContainsFunc(h.routes, func(r *route) bool { return r.target.Host != mirror }) {
		return "", &limitation{reason: fmt.Sprintf("this format redirects a whole registry to one mirror, and the images of %s were copied to several", h.host)}
	}
	return mirror, nil
}

// prefix returns the path, possibly empty, that the mirror puts before every repository of the host.
func (h hostRoute) prefix() (string, *limitation) {
	var common string
	for i, r := range h.routes {
		if !r.keepsTags {
			return "", &limitation{"this format cannot redirect to the flat layout, which renames repositories and tags", "use --layout path or host"}
		}
		prefix, kept := strings.CutSuffix("/"+r.target.Path, "/"+r.source.Path)
		if !kept || (i > 0 && prefix != common) {
			return "", &limitation{
				fmt.Sprintf("this format can only put the same path prefix before every image of %s, but %s was copied to %s", h.host, r.source, r.target),
				"use --layout path or host, use only map rules whose source is a whole registry, and give all releases the same --to",
			}
		}
		common = prefix
	}
	return strings.TrimPrefix(common, "/"), nil
}

// An endpoint is where containerd, or Talos through it, sends one host's requests.
type endpoint struct {
	host, url string
	// overridePath says that url holds the API's "/v2" already. Otherwise containerd appends it, after any prefix.
	overridePath bool
}

func (p *plan) endpoints() ([]endpoint, *limitation) {
	var endpoints []endpoint
	for _, h := range p.hosts() {
		mirror, why := h.mirror(p)
		if why != nil {
			return nil, why
		}
		prefix, why := h.prefix()
		if why != nil {
			return nil, why
		}
		e := endpoint{host: h.host, url: p.url(mirror), overridePath: prefix != ""}
		if e.overridePath {
			e.url += "/v2/" + prefix
		}
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}
