package emit

import (
	"fmt"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/relmirror/relmirror/payload"
)

// The first OpenShift versions whose installer knows a field of install-config.yaml. Earlier ones drop it.
var (
	sinceDigestSources = semver.Version{Major: 4, Minor: 14}
	sinceSourcePolicy  = semver.Version{Major: 4, Minor: 21}
)

// An installer is that of one OpenShift release. The zero value stands for no release, and drops nothing.
type installer struct {
	release string
	// version has the major and minor only, so that a nightly counts as its release.
	version semver.Version
}

func installerOf(release string) installer {
	v, err := semver.ParseTolerant(release)
	// A build of one's own can have any name. What suits 4.14 works on every later version too.
	if err != nil || v.Major < 4 {
		v = sinceDigestSources
	}
	return installer{release, semver.Version{Major: v.Major, Minor: v.Minor}}
}

func (i installer) before(v semver.Version) bool { return i.release != "" && i.version.LT(v) }

// oldestInstaller decides what is written, since the configuration has to work on every release that it covers.
func (p *plan) oldestInstaller() installer {
	var oldest installer
	for _, lock := range p.locks {
		for _, release := range lock.Content.Releases {
			if next := installerOf(release.Version); oldest.release == "" || next.before(oldest.version) {
				oldest = next
			}
		}
	}
	return oldest
}

// sourcePolicy is the mirrorSourcePolicy of every OpenShift rule. An old installer ignores the field and creates a mirror
// set that allows fallback. The machine config operator stops if two sets have different policies for one source, so ours
// must then allow fallback too. The same holds for the mirror sets that oc-mirror writes.
func (p *plan) sourcePolicy() string {
	if p.AllowFallback || p.besideOCMirror() || p.oldestInstaller().before(sinceSourcePolicy) {
		return ""
	}
	return neverContactSource
}

// explainInstaller adds notes on how the oldest release's installer shaped the configuration.
func explainInstaller(p *plan, out *output) {
	const files = "OpenShift's mirror sets and install-config.yaml"
	oldest := p.oldestInstaller()
	switch {
	case p.AllowFallback:
	case p.besideOCMirror():
		out.note(CodeInstaller, files+" allow fallback to upstream, as oc-mirror's do: the machine config operator stops if one mirror set allows fallback for a repository and another forbids it",
			"apply them in addition to the cluster's existing mirror sets, and do not delete those")
	case oldest.release == "":
		// Without a catalog, nothing says that the cluster is OpenShift.
		if slices.ContainsFunc(p.locks, func(l *payload.Lock) bool { return len(l.Content.Catalogs) > 0 }) {
			out.note(CodeInstaller, files+" forbid fallback to upstream with NeverContactSource, a setting that OpenShift installers before 4.21 ignore",
				"if your cluster was installed before 4.21 with any of these repositories in its install-config.yaml, pass --allow-fallback: otherwise these mirror sets conflict with the one that the installer created")
		}
	case oldest.before(sinceSourcePolicy):
		out.note(CodeInstaller, fmt.Sprintf("%s allow fallback to upstream, so that they work on OpenShift %s: an installer before 4.21 always creates "+
			"a mirror set that allows fallback, and a second one that forbids it (NeverContactSource) would stop the machine config operator", files, oldest.release), "")
	default:
		out.note(CodeInstaller, fmt.Sprintf("%s forbid fallback to upstream with NeverContactSource, which the installer of OpenShift %s supports", files, oldest.release),
			"for a cluster that was first installed before 4.21, pass --allow-fallback: otherwise these mirror sets conflict with the one that its installer created")
	}
	if oldest.before(sinceDigestSources) {
		out.note(CodeInstaller, fmt.Sprintf("install-config.yaml has imageContentSources, so that it works on OpenShift %s: an installer before 4.14 ignores imageDigestSources", oldest.release),
			"on a cluster that is installed with it, apply config/openshift-legacy/icsp.yaml in place of idms.yaml and itms.yaml")
	}
}
