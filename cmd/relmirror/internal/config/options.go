package config

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/relmirror/relmirror/mirror/registry"
	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
	"github.com/relmirror/relmirror/payload/openshift"
)

// Env returns how the settings reach registries and the cluster.
func (s Settings) Env() release.Env {
	k := s.Kubernetes
	env := release.Env{
		Options: registry.Options{
			AuthFiles: Strings(s.AuthFiles), CAFiles: Strings(s.CAFiles), CertDirs: Strings(s.CertDirs), PlainHTTP: s.PlainHTTP,
			LimitRate: int64(s.LimitRate), Connections: int(s.Jobs), Limits: s.Limits.Effective(), Wait: s.Wait.or(defaultWait),
		},
		Kubernetes:    cluster.Options{Kubeconfig: string(k.Kubeconfig), Context: k.Context, Namespace: k.Namespace, AllNamespaces: k.AllNamespaces},
		SettingsFiles: s.Files,
	}
	for _, m := range s.SourceMirrors {
		env.SourceMirrors = append(env.SourceMirrors, release.SourceMirror(m))
	}
	return env
}

// Options returns the options as package release takes them.
func (h HelmOptions) Options() release.HelmOptions {
	return release.HelmOptions{
		Values: Strings(h.Values), Set: h.Set, APIVersions: h.APIVersions, KubeVersion: h.KubeVersion, ReleaseName: h.ReleaseName, Namespace: h.Namespace,
	}
}

// CodeUsage marks a mistake in the flags or the settings, as it does in package release.
const CodeUsage payload.Code = "usage"

// codeUnused marks a setting that has no effect, as it does in package release.
const codeUnused payload.Code = "unused-setting"

// Usagef returns an error for flags or settings that cannot be carried out.
func Usagef(format string, args ...any) error {
	return payload.AsProblems(fmt.Errorf(format, args...), payload.BadInput, CodeUsage)
}

// Input returns the release that the settings or media name. It refuses two ways of naming one.
func (s Settings) Input(media release.Media) (release.Input, error) {
	in := release.Input{Options: s.Options, Helm: s.Helm.Options(), VerifyKeys: Strings(s.VerifyKeys), Signatures: s.policy()}
	s.addTo(&in)
	hasSources := !reflect.ValueOf(s.Inputs).IsZero()
	onlyDeep := len(s.Deep) > 0 && reflect.DeepEqual(s.Inputs, Inputs{Deep: s.Deep})
	switch {
	case onlyDeep:
		in.From = s.sources() // Loading explains why --deep is no source.
	case len(media.Dirs) > 0 && (hasSources || s.Lock != "" || s.From != ""):
		return in, Usagef("--media holds the release's sources, so it cannot be combined with other sources, --lock or --from: leave those out")
	case len(media.Dirs) > 0:
		in.From = media
	case s.From != "" && (hasSources || s.Lock != ""):
		return in, Usagef("--from takes its images from %s, so it cannot be combined with other sources or --lock: leave those out", s.From)
	case s.From != "":
		in.From = release.Replica(s.From)
	case hasSources:
		in.From = s.sources()
	case s.Lock != "":
		in.From = release.Lock(s.Lock)
	}
	return in, nil
}

func (s Settings) sources() release.Sources {
	src := release.Sources{
		Paths: Strings(s.Sources), ReleaseKeys: Strings(s.ReleaseKeys), SignatureStores: s.SignatureStores, Cluster: s.Cluster, Lock: release.Lock(s.Lock),
	}
	if src.NoBootImages = s.noBootImages(s.Layout); s.Graph {
		src.Graph = &release.GraphImage{Data: string(s.GraphData), Base: s.GraphBaseImage, Origin: cmp.Or(s.GraphOrigin, payload.Origin{File: "--graph"})}
	}
	for _, img := range s.Images {
		src.Images = append(src.Images, release.Image(img))
	}
	for _, c := range s.Charts {
		src.Charts = append(src.Charts, release.Chart{Location: string(c.Chart), Name: c.Name, Options: c.Options()})
	}
	for _, f := range s.Follow {
		src.Follow = append(src.Follow, f.rule())
	}
	for _, r := range s.Releases {
		entry := release.OpenShift{
			Image: r.Release, Channel: r.InChannel(s.UpdateGraph), Nightly: openshift.Nightly{Stream: r.Nightly, Controller: s.ReleaseController}, Origin: r.Origin,
		}
		for _, c := range r.Joins {
			entry.Through = append(entry.Through, c.InChannel(s.UpdateGraph))
		}
		src.OpenShift = append(src.OpenShift, entry)
	}
	for _, c := range s.Catalogs {
		src.Catalogs = append(src.Catalogs, release.Catalog(c))
	}
	src.NoDeep = s.NoDeep
	for _, d := range s.Deep {
		if src.DeepOperators = src.DeepOperators || d.Operators; d.Pattern != "" {
			src.Deep = append(src.Deep, d.Pattern)
		}
	}
	return src
}
