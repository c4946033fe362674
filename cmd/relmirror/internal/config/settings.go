// Package config holds a run's settings and reads them from relmirror.yaml.
package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

// Settings is what relmirror.yaml holds. Flags and variables are applied over it.
// Its fields are the file's keys, as [fieldsOf] names them.
type Settings struct {
	FormatVersion int `json:"formatVersion"`
	Inputs
	Following
	payload.Options
	Naming
	Access
	Transfer
	Verification
	OpenShift

	Out Path `json:"out"`
	// Lock pins tags to the digests of an earlier run: a file, or a release record's reference.
	Lock PathOrRef `json:"lock"`
	// From is a lock or release record whose content is read from the mirror that it names.
	From   PathOrRef `json:"from"`
	Limits Limits    `json:"limits"`
	// Float are the tags that follow each published release.
	Float          []string `json:"float"`
	IncludeSecrets bool     `json:"includeSecrets"`
	// NoDeep keeps sync, pack and lock from looking into an operator whose resources' images are not known.
	NoDeep bool `json:"noDeep"`
	// Helm applies to every chart, after the chart's own options.
	Helm HelmOptions `json:"helm"`
	// Kubernetes chooses the cluster that Cluster reads.
	Kubernetes Kubernetes `json:"kubernetes"`

	// VolumeSize is the default of pack's --volume-size.
	VolumeSize Size `json:"volumeSize"`

	// Files are those that the settings came from. HasOwnFile is set unless they are all oc-mirror's.
	Files      []string `json:"-"`
	HasOwnFile bool     `json:"-"`
	// Notes tell of what the files have and relmirror does not need.
	Notes payload.Problems `json:"-"`
}

// Inputs are the sources of a release.
type Inputs struct {
	Sources []Path   `json:"sources"`
	Images  []Image  `json:"images"`
	Charts  []Chart  `json:"charts"`
	Follow  []Follow `json:"follow"`

	Releases []Release `json:"releases"`
	Catalogs []Catalog `json:"catalogs"`
	Deep     []Deep    `json:"deep"`
	// Graph builds the image that the OpenShift Update Service reads.
	Graph bool `json:"graph"`
	// Cluster takes the images that the objects of a live cluster name.
	Cluster bool `json:"cluster"`
}

// An Image is a [release.Image] in the file, or in a flag.
type Image release.Image

// UnmarshalText reads the reference.
func (i *Image) UnmarshalText(text []byte) error { return i.Ref.UnmarshalText(text) }

// A Chart is a Helm chart with options of its own.
type Chart struct {
	// Chart is a directory, an archive, an oci:// reference or a repository URL.
	Chart PathOrRef `json:"chart"`
	// Name names the chart's output folders. It defaults to the chart's own name.
	Name string `json:"name"`
	HelmOptions
}

// UnmarshalText reads the short form, which is the chart alone.
func (c *Chart) UnmarshalText(text []byte) error {
	c.Chart = PathOrRef(text)
	return nil
}

func (c *Chart) rebase(dir string) { c.Chart.rebase(dir) }

// Validate reports a chart that names nothing.
func (c Chart) Validate() error {
	if c.Chart == "" {
		return errors.New(`a chart needs the key "chart"`)
	}
	if strings.ContainsAny(c.Name, `/\`) || strings.HasPrefix(c.Name, ".") {
		return fmt.Errorf("the name %q must be a plain folder name", c.Name)
	}
	return nil
}

// HelmOptions shape the rendering of a chart, as helm's flags of the same names do.
type HelmOptions struct {
	Values      []Path   `json:"values"`
	Set         []string `json:"set"`
	KubeVersion string   `json:"kubeVersion"`
	APIVersions []string `json:"apiVersions"`
	ReleaseName string   `json:"releaseName"`
	Namespace   string   `json:"namespace"`
}

// Access says how registries are reached.
type Access struct {
	AuthFiles     []Path         `json:"authFiles"`
	CAFiles       []Path         `json:"caFiles"`
	CertDirs      []Path         `json:"certDirs"`
	PlainHTTP     []string       `json:"plainHTTP"`
	SourceMirrors []SourceMirror `json:"sourceMirrors"`
	Wait          *Duration      `json:"wait"`
}

// Transfer shapes the copy.
type Transfer struct {
	Jobs          Count `json:"jobs"`
	LimitRate     Size  `json:"limitRate"`
	OverwriteTags bool  `json:"overwriteTags"`
}

// Limits raises or lowers the bounds on input. Zero keeps a default.
type Limits struct {
	FileSize     Size     `json:"fileSize"`
	Depth        Count    `json:"depth"`
	DecodedSize  Size     `json:"decodedSize"`
	ManifestSize Size     `json:"manifestSize"`
	ParseMemory  Size     `json:"parseMemory"`
	RenderTime   Duration `json:"renderTime"`
	RenderMemory Size     `json:"renderMemory"`
}

// Effective returns the limits with their defaults filled in.
func (l Limits) Effective() payload.Limits {
	return payload.Limits{
		FileSize: int64(l.FileSize), Depth: int(l.Depth),
		DecodedSize: int64(l.DecodedSize), ManifestSize: int64(l.ManifestSize), ParseMemory: int64(l.ParseMemory),
		RenderTime: time.Duration(l.RenderTime), RenderMemory: int64(l.RenderMemory),
	}.OrDefault()
}
