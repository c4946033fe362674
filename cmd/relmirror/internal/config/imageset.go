package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
)

const (
	imageSetKind    = "ImageSetConfiguration"
	imageSetVersion = "mirror.openshift.io/v2alpha1"
	okdGraph        = "https://origin-release.ci.openshift.org/graph"
)

// An imageSet is oc-mirror's ImageSetConfiguration. A field tagged "unsupported" is refused unless it
// is false or empty; the tag is the hint.
type imageSet struct {
	APIVersion  string   `json:"apiVersion"`
	Kind        string   `json:"kind"`
	ArchiveSize struct{} `json:"archiveSize" unsupported:"remove it, and give pack the size with --volume-size"`
	Mirror      struct {
		Platform         setPlatform   `json:"platform"`
		Operators        []setOperator `json:"operators"`
		AdditionalImages []setImage    `json:"additionalImages"`
		BlockedImages    []setBlock    `json:"blockedImages"`
		Helm             struct {
			Repositories []setRepository `json:"repositories"`
			Local        []setLocalChart `json:"local"`
		} `json:"helm"`
		Samples struct{} `json:"samples" unsupported:"name the images under additionalImages"`
	} `json:"mirror"`
}

type setPlatform struct {
	Channels          []setChannel `json:"channels"`
	Release           *Image       `json:"release"`
	Architectures     []string     `json:"architectures"`
	KubeVirtContainer *bool        `json:"kubeVirtContainer"`
	Graph             struct{}     `json:"graph" unsupported:"relmirror builds no graph image: remove it, and update with oc adm upgrade --to-image"`
	Platforms         struct{}     `json:"platforms" unsupported:"use architectures; a release is never trimmed"`
}

func (p setPlatform) Validate() error {
	if p.KubeVirtContainer != nil && !*p.KubeVirtContainer {
		return errors.New(`"kubeVirtContainer: false" is not supported: boot images are always taken; remove it, or leave them out with --exclude`)
	}
	if len(p.Architectures) > 0 && len(p.Channels) == 0 && p.Release != nil {
		return errors.New(`"architectures" is not supported with "release", whose image fixes the architecture: remove it`)
	}
	return nil
}

type setChannel struct {
	Name         string `json:"name"`
	Type         string `json:"type"`
	ShortestPath bool   `json:"shortestPath"`
	Full         bool   `json:"full"`
	MinVersion   string `json:"minVersion"`
	MaxVersion   string `json:"maxVersion"`
	Origin       payload.Origin
}

func (c *setChannel) Validate() error {
	if c.Type != "" && c.Type != "ocp" && c.Type != "okd" {
		return fmt.Errorf(`"type: %s" is neither ocp nor okd`, c.Type)
	}
	return c.release("").InChannel("").Validate()
}

func (c *setChannel) release(arch string) Release {
	r := Release{Channel: c.Name, Architecture: arch, MinVersion: c.MinVersion, MaxVersion: c.MaxVersion, Full: c.Full, Origin: c.Origin}
	// As in oc-mirror, a path without a minVersion starts at the channel's oldest release, and shortestPath without
	// any range selects only the newest.
	if c.ShortestPath && (c.Full || c.MinVersion != "" || c.MaxVersion != "") {
		r.ShortestPath, r.Full = true, c.MinVersion == ""
	}
	if c.Type == "okd" {
		r.Graph = okdGraph
	}
	return r
}

type setOperator struct {
	Catalog          setCatalog    `json:"catalog"`
	TargetCatalog    string        `json:"targetCatalog"`
	TargetTag        string        `json:"targetTag"`
	Full             bool          `json:"full"`
	SkipDependencies bool          `json:"skipDependencies"`
	Packages         []olm.Package `json:"packages"`
	Template         struct{}      `json:"targetCatalogSourceTemplate" unsupported:"patch the CatalogSource in the output instead"`
	Platforms        struct{}      `json:"platforms" unsupported:"remove it; images that a catalog pins are copied whole"`
}

// A setCatalog is an image, or a directory with an OCI layout.
type setCatalog struct {
	Image
	directory PathOrRef
}

func (c *setCatalog) UnmarshalText(text []byte) error {
	if dir, ok := CatalogDirectory(string(text)); ok {
		c.directory = PathOrRef(dir)
		return nil
	}
	return c.Image.UnmarshalText(text)
}

func (c *setCatalog) rebase(dir string) {
	if c.directory != "" {
		c.directory.rebase(dir)
	}
}

func (o setOperator) Validate() error { return o.catalog().Validate() }

func (o setOperator) catalog() Catalog {
	selection := olm.Selection{Catalog: o.Catalog.Ref, Full: o.Full, SkipDependencies: o.SkipDependencies, Packages: o.Packages}
	return Catalog{Selection: selection, Tag: o.TargetTag, Repository: o.TargetCatalog, Directory: string(o.Catalog.directory), Origin: o.Catalog.Origin}
}

type setImage struct {
	Name       Image    `json:"name"`
	TargetRepo string   `json:"targetRepo"`
	TargetTag  string   `json:"targetTag"`
	Platforms  struct{} `json:"platforms" unsupported:"use --platform, which applies to every image named by tag"`
}

func (i setImage) Validate() error {
	if i.Name.Ref.IsZero() {
		return errors.New(`an image needs the key "name"`)
	}
	return validateTag(i.TargetTag)
}

// A setBlock is an unanchored regular expression.
type setBlock struct {
	Name string `json:"name"`
}

var (
	plainExpression = regexp.MustCompile(`^\^?([\w:@/-]|\\?\.|\.\*|\\[/-])+$`)
	expressionParts = strings.NewReplacer(".*", "*", `\`, "")
)

func (b setBlock) Validate() error {
	if !plainExpression.MatchString(b.Name) {
		return fmt.Errorf("the expression %q under blockedImages is not supported: use plain text, a leading ^ and .* only, or --exclude", b.Name)
	}
	return nil
}

func (b setBlock) pattern() payload.Pattern {
	text, anchored := strings.CutPrefix(expressionParts.Replace(b.Name), "^")
	if !anchored {
		text = "*" + text
	}
	return payload.Pattern(text + "*")
}

type setChart struct {
	Name       string   `json:"name"`
	ImagePaths struct{} `json:"imagePaths" unsupported:"remove it: all that a chart renders is searched, and relmirror list shows what was found"`
	Platforms  struct{} `json:"platforms" unsupported:"use --platform, which applies to every image named by tag"`
}

type setLocalChart struct {
	setChart
	Path Path `json:"path"`
}

func (c setLocalChart) Validate() error {
	if c.Path == "" {
		return errors.New(`a local chart needs the key "path"`)
	}
	return Chart{Chart: PathOrRef(c.Path), Name: c.Name}.Validate()
}

type setRepository struct {
	Name   string `json:"name"`
	URL    string `json:"url"`
	Charts []struct {
		setChart
		Version string `json:"version"`
	} `json:"charts"`
}

func (r setRepository) Validate() error {
	if r.URL == "" || len(r.Charts) == 0 {
		return errors.New(`a repository without "url" and "charts" is not supported: name each chart to take`)
	}
	return nil
}

// refuse reports a key that the format has and relmirror does not.
func (d *decoder) refuse(e entry, hint string) {
	value := d.resolveAlias(e.value)
	if value == nil || isNull(value) || (len(value.Content) == 0 && (value.Value == "" || value.Value == "false")) {
		return
	}
	d.fail(e.key, fmt.Sprintf("the field %q is not supported", e.key.Value), hint)
}

func isImageSet(root *yaml.Node) bool {
	kind := lookup(root, "kind")
	return kind != nil && kind.Value == imageSetKind
}

func (d *decoder) imageSet(root *yaml.Node) Settings {
	s := Settings{File: d.file}
	if version := lookup(root, "apiVersion"); version == nil || version.Value != imageSetVersion {
		d.fail(cmp.Or(version, root), "only an "+imageSetKind+" of apiVersion "+imageSetVersion+" is supported", "set that apiVersion, and remove storageConfig")
		return s
	}
	var set imageSet
	d.decode(root, reflect.ValueOf(&set).Elem())
	s.Releases, s.Charts = set.Mirror.Platform.releases(), set.charts()
	for _, o := range set.Mirror.Operators {
		// A map rule moves a whole repository, and so serves only if all its catalogs have the same target.
		catalog, elsewhere := o.catalog(), func(other setOperator) bool {
			return other.Catalog.Ref.Repo == o.Catalog.Ref.Repo && other.TargetCatalog != o.TargetCatalog
		}
		if catalog.Directory == "" && !slices.ContainsFunc(set.Mirror.Operators, elsewhere) {
			catalog.Repository = ""
			d.retarget(&s, o.Catalog.Image, o.TargetCatalog)
		}
		s.Catalogs = append(s.Catalogs, catalog)
	}
	for _, img := range set.Mirror.AdditionalImages {
		if img.TargetTag != "" {
			img.Name.Tags = []string{img.TargetTag}
		}
		s.Images = append(s.Images, img.Name)
		d.retarget(&s, img.Name, img.TargetRepo)
	}
	for _, blocked := range set.Mirror.BlockedImages {
		s.Exclude = append(s.Exclude, blocked.pattern())
	}
	return s
}

func (p setPlatform) releases() (releases []Release) {
	if p.Release != nil {
		releases = append(releases, Release{Release: p.Release.Ref, Origin: p.Release.Origin})
	}
	architectures := p.Architectures
	if len(architectures) == 0 {
		architectures = []string{""}
	}
	for _, c := range p.Channels {
		for _, arch := range architectures {
			releases = append(releases, c.release(arch))
		}
	}
	// Of several OpenShift channels, oc-mirror also takes the update through them all.
	for _, arch := range architectures {
		joined := slices.DeleteFunc(slices.Clone(releases), func(r Release) bool { return r.Channel == "" || r.Graph != "" || r.Architecture != arch })
		if len(joined) > 1 {
			releases = append(releases, Release{Joins: joined, Origin: joined[len(joined)-1].Origin})
		}
	}
	return releases
}

func (set imageSet) charts() (charts []Chart) {
	for _, repository := range set.Mirror.Helm.Repositories {
		for _, c := range repository.Charts {
			chart := Chart{Chart: PathOrRef(strings.TrimRight(repository.URL, "/") + "/" + c.Name)}
			if c.Version != "" {
				// The version keeps apart the folders of one chart that is taken twice.
				chart.Chart, chart.Name = chart.Chart+PathOrRef(":"+c.Version), c.Name+"-"+c.Version
			}
			charts = append(charts, chart)
		}
	}
	for _, c := range set.Mirror.Helm.Local {
		charts = append(charts, Chart{Chart: PathOrRef(c.Path), Name: c.Name})
	}
	return charts
}

// retarget turns targetCatalog or targetRepo into a map rule.
func (d *decoder) retarget(s *Settings, img Image, target string) {
	rule := payload.MapRule{Source: img.Ref.Repo.String(), Target: target}
	if target == "" || slices.Contains(s.Map, rule) {
		return
	}
	if slices.ContainsFunc(s.Map, func(other payload.MapRule) bool { return other.Source == rule.Source }) {
		d.fail(&yaml.Node{Line: img.Origin.Line}, "a second targetCatalog or targetRepo for "+rule.Source+" is not supported",
			"give all images of one repository the same target")
	}
	s.Map = append(s.Map, rule)
}
