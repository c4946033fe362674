package output

import (
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

const (
	readmeName = "README.md"
	// spareReadmeName is used in a folder where the user has a README.md of their own.
	spareReadmeName = "README-relmirror.md"
)

// A readmePart describes a file or folder of the output. The README has it only if the output does.
type readmePart struct{ path, title, text string }

// containerdCredentials holds for every distribution that passes a password to containerd in its registry.configs.
const containerdCredentials = " containerd ignores that password whenever the kubelet sends a credential for the image, from a pull secret " +
	"or the node's `config.json`. Remove such credentials for the upstream registries, or make them the mirror's."

var nodeParts = []readmePart{
	{"config/install-config.yaml", "A new OpenShift cluster",
		"Merge this into your `install-config.yaml` before you run the installer, and add the mirror's credentials to its `pullSecret`."},
	{"config/openshift", "OpenShift 4.13 and later",
		"Add the mirror's credentials to the secret `openshift-config/pull-secret`, and run `oc apply -f config/openshift/`. " +
			"If there is a `ca.yaml` or a `catalogsources.yaml`, also run the command in the comment at its top."},
	{"config/openshift-legacy", "OpenShift before 4.13",
		"Run `oc apply -f config/openshift-legacy/icsp.yaml`, and apply the files of `config/openshift/` other than `idms.yaml` and `itms.yaml`."},
	{"config/openshift-olmv1", "Clusters with OLM v1",
		"Run `oc apply -f config/openshift-olmv1/`, and then the command in the file's comment, which turns the upstream catalogs off."},
	{"config/openshift-update-service", "The OpenShift Update Service",
		"Install the update service's operator, run `oc apply -f config/openshift-update-service/`, and point each cluster at the service as the file's comment says."},
	{"config/containerd", "containerd",
		"On every node, copy `certs.d` to `/etc/containerd/`, merge `config.toml` (or `config-v3.toml`, if yours has `version = 3`) into " +
			"`/etc/containerd/config.toml`, and restart containerd. The mirror's password goes in that file, under `registry.configs.\"MIRROR\".auth`." +
			containerdCredentials},
	{"config/containers", "CRI-O and Podman",
		"On every node, copy `registries.conf` to `/etc/containers/registries.conf.d/50-relmirror.conf` and any `crio.conf` to " +
			"`/etc/crio/crio.conf.d/50-relmirror.conf`, and reload CRI-O. The mirror's credentials go in the kubelet's `config.json` or in pull secrets; " +
			"for Podman, use `podman login`."},
	{"config/k3s", "k3s and RKE2",
		"On every node, copy `registries.yaml` to `/etc/rancher/k3s/` or `/etc/rancher/rke2/`, and restart k3s or RKE2. " +
			"The mirror's password goes in that file, under `configs.\"MIRROR\".auth`." + containerdCredentials},
	{"config/talos", "Talos",
		"For every machine, run `talosctl patch machineconfig --nodes ADDRESS --patch @config/talos/registries.yaml` with its address. " +
			"The mirror's password goes under `machine.registries.config.\"MIRROR\".auth`." + containerdCredentials},
	{"config/docker", "Docker",
		"Merge `daemon.json` into `/etc/docker/daemon.json`, and restart Docker. The mirror must allow anonymous pulls: " +
			"`docker login MIRROR` applies only to images that are named with the mirror's host, and not to redirected pulls."},
	{"config/ca.crt", "The mirror's certificate authority",
		"CRI-O and Podman need it as `/etc/containers/certs.d/MIRROR/ca.crt`, Docker as `/etc/docker/certs.d/MIRROR/ca.crt`, and k3s and RKE2 as " +
			"`/etc/rancher/relmirror-ca.crt`. The files for OpenShift, containerd and Talos include it."},
	{"config/crossplane", "Crossplane",
		"Run `kubectl apply -f config/crossplane/` before you install the packages, so that Crossplane finds their dependencies in the mirror."},
}

var applicationParts = []readmePart{
	{"tree", "Your Kustomize or GitOps tree", "Copy it over your checkout, and commit the difference."},
	{"repos", "Other git repositories", "Copy each over its checkout, and commit the difference."},
	{"charts", "Helm charts",
		"Each folder has the unchanged chart, and the values that point it at the mirror. In that folder, run " +
			"`helm install NAME chart.tgz --values values.yaml`, with your own NAME. A chart that Flux or Argo CD installs needs no command."},
}

// plainParts are for installing only if the sources have no holders.
var plainParts = []readmePart{
	{"manifests", "Your files", "These are your source files with the mirror's image names. Use them in place of the originals, " +
		"as in `kubectl apply -R -f manifests/` if they are all Kubernetes objects."},
	{"rendered", "Rendered charts and Kustomize builds",
		"These are plain manifests, for installing with `kubectl apply` alone. Leave out a chart's `hooks` and `upgrade` folders, " +
			"and any hook that relmirror warned of: kubectl would run them at once."},
}

// uneditedParts take the place of plainParts for sources with holders.
var uneditedParts = []readmePart{
	{"manifests", "Your files", "Only image names are changed here, so a chart or a variable can still lead upstream. Use `tree` instead."},
	{"rendered", "Rendered charts and Kustomize builds", "relmirror looked for images in these. Use `tree` instead."},
}

var recordParts = []readmePart{
	{LockName, "What was mirrored", "It lists every image with its digest. To check the mirror against it, run `relmirror verify --lock lock.json`."},
	{MappingName, "Upstream and mirror names", "Each line is `SOURCE=TARGET`, as `oc image mirror --keep-manifest-list -f mapping.txt` reads it."},
}

// WithReadme returns the files of o and a README that explains them, with the notes that concern the nodes' configuration.
// Its text depends on nothing else, so that it is the same wherever the release was read from and is written to.
func (f *Folder) WithReadme(o Output) []payload.Document {
	var text strings.Builder
	text.WriteString("# How to use this folder\n\nrelmirror wrote these files, and replaces them when it runs again. Run the commands below from this folder.\n" +
		"MIRROR stands for your registry's host, with its port if it has one.\n")
	out := folderFiles{files: o.Files}
	install, reference := slices.Concat(plainParts, applicationParts), recordParts
	if o.needsTree {
		install, reference = applicationParts, slices.Concat(recordParts, uneditedParts)
	}
	out.describe(&text, "Set up the nodes", "Use the part for what your nodes run, and ignore the others. `relmirror sync --nodes` writes only that part.", nodeParts)
	describeNotes(&text, o.Notes)
	out.describe(&text, "Install the applications", "Do this once the nodes can pull from the mirror.", install)
	out.describe(&text, "Keep for reference", "Nothing here is applied to a cluster.", reference)
	name := readmeName
	if f.Check([]string{name}) != nil {
		name = spareReadmeName
	}
	return append(slices.Clip(o.Files), payload.Document{Path: name, Data: []byte(text.String())})
}

// describe writes a section on those of parts that the output has, if there are any.
func (o folderFiles) describe(text *strings.Builder, title, introduction string, parts []readmePart) {
	parts = slices.DeleteFunc(slices.Clone(parts), func(part readmePart) bool { return !o.has(part.path) })
	if len(parts) > 0 {
		fmt.Fprintf(text, "\n## %s\n\n%s\n", title, introduction)
	}
	for _, part := range parts {
		fmt.Fprintf(text, "\n### %s: `%s`\n\n%s\n", part.title, part.path, part.text)
	}
}

func describeNotes(text *strings.Builder, notes payload.Problems) {
	heading := "\n## Notes on the node configuration\n\n"
	for _, note := range notes {
		if !slices.Contains([]payload.Code{rewrite.CodeFormatOmitted, rewrite.CodeFallback, rewrite.CodeNodeSetup, rewrite.CodeOpenShiftInstaller}, note.Code) {
			continue
		}
		fmt.Fprintf(text, "%s- %s\n", heading, note.Error())
		if heading = ""; note.Hint != "" {
			fmt.Fprintf(text, "  - %s\n", note.Hint)
		}
	}
}
