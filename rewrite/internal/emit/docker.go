package emit

import (
	"slices"

	"github.com/relmirror/relmirror/payload"
)

type daemonFile struct {
	Mirrors  []string `json:"registry-mirrors"`
	Insecure []string `json:"insecure-registries,omitempty"`
}

// docker writes the Docker daemon's settings.
func docker(p *plan, out *output) {
	const path = "config/docker/daemon.json"
	mirror, why := p.hubMirror()
	if why != nil {
		out.omit(path, why)
		return
	}
	file := daemonFile{Mirrors: []string{p.url(mirror)}}
	if p.PlainHTTP {
		file.Insecure = p.mirrors
	}
	writeJSON(out, path, file)
	if !p.AllowFallback {
		out.note(CodeFallback, path+" redirects only images from Docker Hub, and Docker still tries Docker Hub when a pull from the mirror fails",
			"let the mirror allow anonymous pulls: Docker does not use docker login "+mirror+" for a redirected pull")
	}
}

// hubMirror returns the registry that has Docker Hub's repositories under their own paths.
func (p *plan) hubMirror() (string, *limitation) {
	hosts := p.hosts()
	hub := slices.IndexFunc(hosts, func(h hostRoute) bool { return h.host == payload.DockerHub })
	if hub < 0 {
		return "", &limitation{reason: "Docker redirects only Docker Hub, and no image is from there"}
	}
	if prefix, why := hosts[hub].prefix(); why != nil || prefix != "" {
		return "", &limitation{
			"Docker can redirect only to a mirror that has each Docker Hub image under its original path",
			"use the rewritten manifests, which need no redirection; or give --to a host with no path, and use --layout path with no map rule for docker.io",
		}
	}
	return hosts[hub].mirror(p)
}
