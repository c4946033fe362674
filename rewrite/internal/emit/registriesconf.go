package emit

import (
	"fmt"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

type registriesFile struct {
	Registries []registryEntry   `toml:"registry,omitempty"`
	Aliases    map[string]string `toml:"aliases,omitempty"`
}

type registryEntry struct {
	Location string        `toml:"location"`
	Insecure bool          `toml:"insecure,omitempty"`
	Blocked  bool          `toml:"blocked,omitempty"`
	Mirrors  []mirrorEntry `toml:"mirror,omitempty"`
}

type mirrorEntry struct {
	Location string `toml:"location"`
	Insecure bool   `toml:"insecure,omitempty"`
	PullFrom string `toml:"pull-from-mirror,omitempty"`
}

// registriesConf writes the configuration of CRI-O, Podman and skopeo. Short names get aliases, which win
// over the node's search list without replacing it.
func registriesConf(p *plan, out *output) {
	file := registriesFile{Aliases: map[string]string{}}
	for _, r := range p.routes {
		mirror := mirrorEntry{Location: r.target.String(), Insecure: p.PlainHTTP}
		if !r.keepsTags {
			mirror.PullFrom = "digest-only"
		}
		file.Registries = append(file.Registries, registryEntry{Location: r.source.String(), Blocked: !p.AllowFallback, Mirrors: []mirrorEntry{mirror}})
		for _, short := range shortNames(r.source) {
			file.Aliases[short] = r.source.String()
		}
	}
	comment := `For CRI-O and Podman: install as /etc/containers/registries.conf.d/50-relmirror.conf and reload CRI-O.
Credentials for the mirror go in the kubelet's config.json or in image pull secrets; for Podman, "podman login".`
	for _, host := range p.mirrors {
		if p.PlainHTTP {
			file.Registries = append(file.Registries, registryEntry{Location: host, Insecure: true})
		}
		if p.CA != nil {
			comment += fmt.Sprintf("\nInstall %s as /etc/containers/certs.d/%s/ca.crt.", caFile, host)
		}
	}
	writeTOML(out, "config/containers/registries.conf", comment, file)

	if pause := p.pause(); pause != "" {
		writeTOML(out, "config/containers/crio.conf", `Install as /etc/crio/crio.conf.d/50-relmirror.conf and reload CRI-O.
Credentials for this image go in the file that pause_image_auth_file names.`,
			map[string]map[string]map[string]string{"crio": {"image": {"pause_image": pause}}})
	}
}

// shortNames returns the spellings of repo that have no host.
func shortNames(repo payload.Repo) []string {
	if repo.Host != payload.DockerHub {
		return nil
	}
	spellings := []string{repo.Path}
	if official, ok := strings.CutPrefix(repo.Path, "library/"); ok {
		spellings = append(spellings, official)
	}
	var names []string
	for _, name := range spellings {
		if parsed, err := payload.ParseRepo(name); err == nil && parsed == repo {
			names = append(names, name)
		}
	}
	return names
}
