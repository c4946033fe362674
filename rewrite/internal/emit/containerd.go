package emit

import (
	"slices"
	"strings"
)

// kubeletCredentialWins holds wherever a password reaches containerd through its registry.configs, as on k3s and Talos.
const kubeletCredentialWins = `containerd ignores them whenever the kubelet sends a credential for the image, from a pull secret or the node's
config.json. Remove such credentials for the upstream registries, or make them the mirror's.`

type hostsFile struct {
	// Server is the last resort. Left empty, it is upstream.
	Server string `toml:"server,omitempty"`
	hostOptions
	// Hosts is never empty: containerd 1.6 ignores a file without this table, and goes upstream.
	Hosts map[string]hostOptions `toml:"host"`
}

type hostOptions struct {
	Capabilities []string `toml:"capabilities,omitempty"`
	CA           string   `toml:"ca,omitempty"`
	OverridePath bool     `toml:"override_path,omitempty"`
}

type containerdFile struct {
	Version int                  `toml:"version"`
	Plugins map[string]criPlugin `toml:"plugins"`
}

type criPlugin struct {
	SandboxImage string            `toml:"sandbox_image,omitempty"`
	PinnedImages map[string]string `toml:"pinned_images,omitempty"`
	Registry     map[string]string `toml:"registry"`
}

// containerd writes a certs.d tree, and the settings that make containerd read it.
func containerd(p *plan, out *output) {
	endpoints, why := p.endpoints()
	if why != nil {
		if pause := p.pause(); pause != "" {
			why.fix = strings.TrimPrefix(why.fix+"; set containerd's sandbox image to "+pause, "; ")
		}
		out.omit("config/containerd/", why)
		return
	}
	for _, e := range endpoints {
		writeHosts(p, out, e, p.AllowFallback)
	}
	if p.CA != nil || p.PlainHTTP {
		// Rewritten references name the mirror itself.
		for _, host := range p.mirrors {
			writeHosts(p, out, endpoint{host: host, url: p.url(host)}, false)
		}
	}
	writeContainerdSettings(p, out)
}

func writeHosts(p *plan, out *output, e endpoint, fallback bool) {
	dir := "config/containerd/certs.d/" + hostDirectory(e.host)
	options := hostOptions{Capabilities: []string{"pull", "resolve"}, OverridePath: e.overridePath}
	if p.CA != nil {
		options.CA = "ca.crt" // relative to hosts.toml
		out.file(dir+"/ca.crt", p.CA)
	}
	file := hostsFile{Hosts: map[string]hostOptions{e.url: options}}
	if !fallback {
		file.Server, file.hostOptions = e.url, options
	}
	writeTOML(out, dir+"/hosts.toml", "Copy certs.d to /etc/containerd/; config.toml beside it says what else is needed.", file)
}

// hostDirectory spells "host:5000" as "host_5000_", which containerd looks for first and every file system allows.
func hostDirectory(host string) string {
	colon := strings.LastIndex(host, ":")
	if colon < 0 {
		return host
	}
	return host[:colon] + "_" + host[colon+1:] + "_"
}

func writeContainerdSettings(p *plan, out *output) {
	registry := map[string]string{"config_path": "/etc/containerd/certs.d"}
	v2, v3 := criPlugin{Registry: registry}, criPlugin{Registry: registry}
	comment := `Merge it into /etc/containerd/config.toml, remove any registry.mirrors there, and restart containerd.
Credentials for the mirror go in that file, under registry.configs."MIRROR".auth of the same plugin.
` + kubeletCredentialWins
	if pause := p.pause(); pause != "" {
		v2.SandboxImage, v3.PinnedImages = pause, map[string]string{"sandbox": pause}
	} else {
		comment += "\nThe sources name no sandbox (pause) image. Nodes need theirs in the mirror too: add it with --image."
		if p.blocksDefaultPause() {
			out.note(CodeSetup, "config/containerd/ sends every pull from registry.k8s.io to the mirror, but no pause image was mirrored, and no pod starts without one",
				"mirror the pause image that your nodes use (sandbox_image in the output of containerd config dump), for example with --image registry.k8s.io/pause:3.10.1")
		}
	}
	writeTOML(out, "config/containerd/config.toml", "For a configuration with version = 2: containerd 1.x, and 2.x reads it too.\n"+comment,
		containerdFile{2, map[string]criPlugin{"io.containerd.grpc.v1.cri": v2}})
	writeTOML(out, "config/containerd/config-v3.toml", "For a configuration with version = 3: containerd 2.x.\n"+comment,
		containerdFile{3, map[string]criPlugin{"io.containerd.cri.v1.images": v3}})
}

// blocksDefaultPause reports whether nodes lose access to containerd's default sandbox image.
func (p *plan) blocksDefaultPause() bool {
	const host = "registry.k8s.io"
	return !p.AllowFallback &&
		slices.ContainsFunc(p.routes, func(r *route) bool { return r.source.Host == host }) &&
		!slices.ContainsFunc(p.routes, func(r *route) bool { return r.source.String() == host+"/pause" })
}
