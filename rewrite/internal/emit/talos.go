package emit

import "encoding/base64"

type talosFile struct {
	Machine struct {
		Registries talosRegistries `yaml:"registries"`
	} `yaml:"machine"`
}

type talosRegistries struct {
	Mirrors map[string]talosMirror `yaml:"mirrors"`
	Config  map[string]talosConfig `yaml:"config,omitempty"`
}

type talosMirror struct {
	Endpoints    []string `yaml:"endpoints"`
	OverridePath bool     `yaml:"overridePath,omitempty"`
	SkipFallback bool     `yaml:"skipFallback,omitempty"`
}

type talosConfig struct {
	TLS struct {
		CA string `yaml:"ca"`
	} `yaml:"tls"`
}

// talosReset comes first in the patch, to make it repeatable. Talos appends to a list of endpoints, and
// containerd ignores a host that has one endpoint twice. Deleting only our own hosts would fail on a machine
// that does not have them yet, so all are deleted.
const talosReset = `machine:
  registries:
    mirrors:
      $patch: delete
---
`

// talos writes a machine configuration patch. It uses machine.registries, which releases before 1.12 read too.
func talos(p *plan, out *output) {
	const path = "config/talos/registries.yaml"
	endpoints, why := p.endpoints()
	if why != nil {
		out.omit(path, why)
		return
	}
	registries := talosRegistries{Mirrors: map[string]talosMirror{}, Config: map[string]talosConfig{}}
	for _, e := range endpoints {
		registries.Mirrors[e.host] = talosMirror{Endpoints: []string{e.url}, OverridePath: e.overridePath, SkipFallback: !p.AllowFallback}
	}
	for _, host := range p.mirrors {
		if p.PlainHTTP {
			registries.Mirrors[host] = talosMirror{Endpoints: []string{p.url(host)}}
		}
		if p.CA != nil {
			var config talosConfig
			config.TLS.CA = base64.StdEncoding.EncodeToString(p.CA)
			registries.Config[host] = config
		}
	}
	var file talosFile
	file.Machine.Registries = registries
	out.note(CodeSetup, path+" removes any other registry mirrors from a machine",
		"to keep other mirrors, put them in a patch of your own, and give it to talosctl as a second --patch")
	body, err := dumpYAML(file)
	out.encoded(path, `A patch for every machine: talosctl patch machineconfig --patch @registries.yaml
It replaces all of machine.registries.mirrors, so that it can be applied again. If you have other mirrors there,
put them in a patch of your own, and give that as a second --patch.
Credentials for the mirror go in the machine configuration, under machine.registries.config."MIRROR".auth.
`+kubeletCredentialWins,
		append([]byte(talosReset), body...), err)
}
