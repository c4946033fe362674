package find

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

const kubeadmRegistry = "registry.k8s.io"

var exactVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+`)

// kubeadm finds the images that a ClusterConfiguration implies. Tags that only the kubeadm binary knows
// come from the set's image lists, or are unresolved.
func (w *walker) kubeadm(n *tree.Node) []*tree.Node {
	w.out.NeedsList = true
	shared := w.repositoryField(n, kubeadmRegistry, "imageRepository")
	version := ""
	if written := n.Str("kubernetesVersion"); exactVersion.MatchString(written) {
		version = "v" + strings.ReplaceAll(strings.TrimPrefix(written, "v"), "+", "_")
	}
	for _, component := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"} {
		if component != "kube-proxy" || n.Str("proxy", "disabled") != "true" {
			w.kubeadmImage(n, shared, component, version)
		}
	}
	w.kubeadmImage(n, shared, "pause", "")
	etcd, dns := shared, shared
	if n.Get("etcd", "local", "imageRepository").HasText() {
		etcd = w.repositoryField(n, "", "etcd", "local", "imageRepository")
	}
	if n.Get("etcd", "external") == nil {
		w.kubeadmImage(n, etcd, "etcd", n.Str("etcd", "local", "imageTag"))
	}
	// CoreDNS has a path of its own only under the default repository, so in a mirror it needs the field.
	if n.Get("dns", "imageRepository").HasText() || shared.String() == kubeadmRegistry {
		dns = w.repositoryField(n, kubeadmRegistry+"/coredns", "dns", "imageRepository")
	}
	if dns.String() == kubeadmRegistry {
		dns[0].text += "/coredns"
	}
	if n.Str("dns", "disabled") != "true" {
		w.kubeadmImage(n, dns, "coredns", n.Str("dns", "imageTag"))
	}
	return []*tree.Node{n.Get("imageRepository"), n.Get("dns"), n.Get("etcd")}
}

// repositoryField returns the field at keys, or its default with the place to add it.
func (w *walker) repositoryField(n *tree.Node, fallback string, keys ...string) segments {
	switch field := n.Get(keys...); {
	case field.HasText():
		return w.field(field)
	case field != nil && field.Kind == tree.Scalar:
		return segments{{text: fallback, at: field.Span()}}
	}
	insertion, _ := n.Insert(keys...) // With no place, the segment is fixed, and rewriting reports that.
	return segments{{text: fallback, at: insertion.At, before: insertion.Before, after: insertion.After}}
}

func (w *walker) kubeadmImage(n *tree.Node, repository segments, component, tag string) {
	p := place{role: payload.RoleConfig, evidence: required, why: "kubeadm pulls it from its imageRepository"}
	if component == "pause" {
		p.role = payload.RolePause
	}
	at := cmp.Or(n.Get("imageRepository"), n).Start()
	name := repository.String() + "/" + component
	tags := []string{tag}
	if tag == "" {
		tags = w.listedTags(name)
	}
	if len(tags) == 0 {
		w.unresolved(at, nil, name, p, "only the kubeadm binary knows this image's tag",
			"run `kubeadm config images list --config FILE > images.txt` with this file, and add images.txt to the sources")
	}
	for _, tag := range tags {
		w.checkCandidate(append(slices.Clone(repository), segment{text: "/" + component + ":" + tag}), at, nil, p)
	}
}

func (w *walker) listedTags(name string) []string {
	repo, err := payload.ParseRepo(name)
	var tags []string
	for _, ref := range w.cfg.Listed {
		if err == nil && ref.Repo == repo && ref.Tag != "" && !slices.Contains(tags, ref.Tag) {
			tags = append(tags, ref.Tag)
		}
	}
	return tags
}

// openShiftComponents are what every OpenShift 3 cluster fills in for ${component}.
const openShiftComponents = "console,control-plane,deployer,docker-registry,haproxy-router,node,pod"

var imageTagSetting = regexp.MustCompile(`(?m)^[ \t]*openshift_image_tag[ \t]*[=:][ \t]*["']?(v\d[\w.-]*)`)

// componentPattern expands openshift-ansible's oreg_url. Only what precedes ${component} is ever rewritten.
func (w *walker) componentPattern(s splice.Span, p place) bool {
	text := s.String()
	p.evidence, p.quiet, p.why = required, false, "OpenShift 3 fills in this pattern for each component"
	version := cmp.Or(w.cfg.Vars["version"], w.cfg.Vars["openshift_image_tag"])
	if m := imageTagSetting.FindStringSubmatch(w.out.root.Data); m != nil && version == "" {
		version = m[1]
	}
	prefix, rest, _ := strings.Cut(text, "${component}")
	if !strings.Contains(prefix, "/") || (p.inText && p.name != "oreg_url" && !strings.Contains(rest, "${version}")) {
		return false
	}
	if version == "" && strings.Contains(rest, "${version}") {
		w.unresolved(s, nil, text, p, "this pattern for OpenShift 3's images needs a version, and the file gives none", "set openshift_image_tag in the same file, or give --var version=TAG")
		return false
	}
	if !strings.Contains(w.out.root.Data, "etcd_image") && p.name == "oreg_url" {
		w.report(s, nil, p, payload.Problem{
			Severity: payload.Warning, Code: CodeNotScanned, Image: text,
			Message: "etcd's image also comes from this registry, but only openshift-ansible knows its tag",
			Hint:    "set osm_etcd_image in the same file, and name the images of optional roles with --image",
		})
	}
	rest = strings.ReplaceAll(rest, "${version}", version)
	budget := maxSubstitutions
	start := w.substitute(s.Slice(0, len(prefix)), w.scopes()[0], &budget)
	for component := range strings.SplitSeq(cmp.Or(w.cfg.Vars["component"], openShiftComponents), ",") {
		w.checkCandidate(append(slices.Clone(start), segment{text: strings.TrimSpace(component) + rest}), s, nil, p)
	}
	return true
}
