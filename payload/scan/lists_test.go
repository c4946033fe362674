package scan_test

import (
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// Each of these names the same three images, for certain.
var listForms = map[string]string{
	"mapping.txt":   "quay.io/acme/api:1.4=mirror.test/x/acme/api:1.4\nrancher/shell:v0.3=mirror.test/x/shell:v0.3\nbusybox=mirror.test/x/busybox\n",
	"oc-mirror.txt": "docker://quay.io/acme/api:1.4=docker://mirror.test/api:1.4\nrancher/shell:v0.3=file://shell:v0.3\nbusybox:latest=localhost:5000/b\n",
	"arrows.txt":    "quay.io/acme/api:1.4 -> mirror.test/api:1.4\nrancher/shell:v0.3 => mirror.test/shell:v0.3\nbusybox → mirror.test/busybox:latest\n",
	"title.txt":     "Images for release 4.2\n======\n\nquay.io/acme/api:1.4\nrancher/shell:v0.3\nbusybox\n",
	"colon.txt":     "Needed:\nquay.io/acme/api:1.4\nrancher/shell:v0.3\nbusybox\n",
	"heading.csv":   "image\r\n\"quay.io/acme/api:1.4\"\r\nrancher/shell:v0.3\r\nbusybox\r\n",
	"bullets.txt":   "Release notes\n* quay.io/acme/api:1.4\n• rancher/shell:v0.3\n3. busybox\n",
	"jsonpath.txt":  "quay.io/acme/api:1.4 rancher/shell:v0.3 busybox",
	"uniq.txt":      "     12 quay.io/acme/api:1.4\n      1 rancher/shell:v0.3\n      3 busybox\n",
	"pull.txt":      "$ docker pull quay.io/acme/api:1.4\nsudo ctr -n k8s.io images pull --platform linux/amd64 rancher/shell:v0.3\npodman pull -q \"busybox\" # small\n",
	"list.yaml":     "- quay.io/acme/api:1.4\n- rancher/shell:v0.3\n- busybox\n",
	"list.json":     `["quay.io/acme/api:1.4", "rancher/shell:v0.3", "busybox"]`,
	"hauler.yaml":   "apiVersion: content.hauler.cattle.io/v1\nkind: Images\nspec:\n  images:\n  - name: quay.io/acme/api:1.4\n  - name: rancher/shell:v0.3\n  - {name: busybox, platform: linux/amd64}\n",
	"skopeo.yaml":   "quay.io:\n  images:\n    acme/api: [1.4]\n  tls-verify: true\ndocker.io:\n  images:\n    rancher/shell: [v0.3]\n    busybox: [latest]\n",
	"regsync.yaml": `version: 1
sync:
- {source: "quay.io/acme/api:1.4", target: "registry.corp.test/api:1.4", type: image}
- {source: "rancher/shell:v0.3", target: "registry.corp.test/shell:v0.3", type: image}
- {source: busybox, target: "registry.corp.test/busybox:latest", type: image}
`,
	"docker.txt": `$ docker images
REPOSITORY         TAG      IMAGE ID       CREATED       SIZE
quay.io/acme/api   1.4      1613fdc0b66a   3 weeks ago   304MB
<none>             <none>   be4c69a1aae2   5 weeks ago   233MB
rancher/shell      v0.3     5979ad1c6601   3 weeks ago   237MB
REPOSITORY   TAG      IMAGE ID       CREATED       SIZE
busybox      latest   5979ad1c6602   3 weeks ago   2MB
`,
	"bare-images.txt": "quay.io/acme/api   1.4   1613fdc0b66a   3 weeks ago   304MB\nrancher/shell   v0.3   5979ad1c6601   3 weeks ago   237MB\nbusybox latest\n",
	"ctr.txt": `REF                              TYPE                                    DIGEST SIZE    PLATFORMS   LABELS
quay.io/acme/api:1.4             application/vnd.oci.image.index.v1+json SUM 3.1 MiB linux/amd64 -
docker.io/library/busybox:latest application/vnd.oci.image.index.v1+json SUM 3.1 MiB linux/amd64 io.cri-containerd.image=managed
docker.io/rancher/shell:v0.3     application/vnd.oci.image.index.v1+json SUM 3.1 MiB linux/amd64 -
SUM application/vnd.oci.image.index.v1+json SUM 3.1 MiB linux/amd64 -
`,
	"ps.txt": `CONTAINER ID   IMAGE                  COMMAND    CREATED       NAMES
1613fdc0b66a   quay.io/acme/api:1.4   "/api -v"  3 weeks ago   api
1613fdc0b66b   rancher/shell:v0.3     "sh"       3 weeks ago   shell
1613fdc0b66c   busybox                "sh"       3 weeks ago   box
`,
	"pods.txt": "NAME    IMAGES\nredis   quay.io/acme/api:1.4,rancher/shell:v0.3\nweb-1   busybox\n",
	"minikube.txt": `┌──────────────────┬────────┐
│      IMAGE       │  TAG   │
├──────────────────┼────────┤
│ quay.io/acme/api │ 1.4    │
│ rancher/shell    │ v0.3   │
│ busybox          │ latest │
└──────────────────┴────────┘
`,
	"split.csv":    "repository,tag\nquay.io/acme/api,1.4\nrancher/shell,v0.3\nbusybox,\n",
	"sheet.csv":    "\ufeffSite list;;;\r\n;;;\r\nTeam;Registry;Image name;Version;Notes\r\nshop;quay.io;acme/api;1.4;\"two\r\nlines; \"\"quoted\"\"\"\r\n;docker.io;rancher/shell;v0.3;\r\nops;;busybox;latest;\r\n",
	"targets.tsv":  "#\tSource\tTarget\n1\tquay.io/acme/api:1.4\tregistry.corp.test/api:1.4\n2\trancher/shell:v0.3\tregistry.corp.test/shell:v0.3\n3\tbusybox\t\n",
	"unknown.csv":  "Dienst,Abbild,Stand\nshop,quay.io/acme/api,1.4\nshell,rancher/shell,v0.3\nops,busybox,latest\n",
	"nameless.csv": "quay.io/acme/api:1.4,304MB\nrancher/shell:v0.3,237MB\nbusybox,2MB\n",
}

func TestListsAsPeopleAreHandedThem(t *testing.T) {
	for name, text := range listForms {
		t.Run(name, func(t *testing.T) {
			result := mustScan(t, file(name, strings.ReplaceAll(text, "SUM", sum)), scan.Options{})
			got, _, _ := strings.Cut(report(result), "note ")
			sameText(t, "images", got, "docker.io/library/busybox:latest\ndocker.io/rancher/shell:v0.3\nquay.io/acme/api:1.4\n")
			if result.Problems().Worst() > payload.Note {
				t.Errorf("problems: %v", result.Problems())
			}
			docs, problems := result.Rewrite(t.Context(), renamer(result, mirrorAt(t, "m.test/k", payload.LayoutPath), payload.PinTag))
			got, _, _ = strings.Cut(report(mustScan(t, docs, scan.Options{})), "note ")
			sameText(t, "rewritten", got, "m.test/k/acme/api:1.4\nm.test/k/library/busybox:latest\nm.test/k/rancher/shell:v0.3\n")
			if len(problems) > 0 {
				t.Errorf("rewriting: %v", problems)
			}
		})
	}
}

func TestDoubtfulLinesOfLists(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"digests.txt", "IMAGE   TAG   DIGEST   SIZE\nquay.io/a/b   <none>   SUM   3MB\nquay.io/a/c   <none>   <none>   3MB\n",
			"quay.io/a/b@SUM\nwarning not-scanned digests.txt:3\n"},
		{"middle.txt", "quay.io/a/b:1\nMonitoring images\nquay.io/a/c:1\n",
			"quay.io/a/b:1\nquay.io/a/c:1\nbad-input invalid-reference middle.txt:2 Monitoring images\n"},
		{"typo.txt", "Nginx:1.27\nquay.io/a/b:1\n", "quay.io/a/b:1\nbad-input invalid-reference typo.txt:1 Nginx:1.27\n"},
		{"second.csv", "image,sidecar\nquay.io/a/b:1,quay.io/a/c:1\n", "quay.io/a/b:1\n? quay.io/a/c:1\n"},
		{"tags.csv", "image,tags\nquay.io/a/b,\"1, 2\"\n", "quay.io/a/b:1\nquay.io/a/b:2\n"},
		{"all-tags.yaml", "quay.io:\n  images: {a/b: []}\n  images-by-tag-regex: {a/c: ^1}\n",
			"finding unresolved all-tags.yaml:2 quay.io/a/b\nfinding unresolved all-tags.yaml:3 quay.io/a/c\n"},
		{"load.sh", "set -e\ndocker pull grafana/grafana && docker pull quay.io/a/b:1\necho run docker pull to get them\ndocker pull $IMAGE\n",
			"? docker.io/grafana/grafana:latest\n? quay.io/a/b:1\n"},
		{"images.properties", "redis=quay.io/a/redis:7\n", "? quay.io/a/redis:7\n"},
		{"images.csv", "image,label\ncat.jpg,cat\ndog.jpg,dog\n", ""},
		{"charts.txt", "NAME           VERSION\nbitnami/kafka  1.2.3\n", ""},
		{".tool-versions", "golang 1.22.0\npython 3.12\n", ""},
		{"pasted.yaml", "version:\u00a01\nimages:\n- nginx:1.27\n", "bad-input unreadable pasted.yaml:2\n"},
		{"pulls.txt", "docker pull\u00a0busybox\ndocker pull my image\n", "docker.io/library/busybox:latest\nbad-input invalid-reference pulls.txt:2 docker pull my image\n"},
		{"fenced.txt", "```text\nquay.io/a/b:1\n```\n", "quay.io/a/b:1\n"},
		{"fenced.yaml", "```yaml\n- quay.io/a/b:1\n```\n", "bad-input unreadable fenced.yaml:1\n"},
		{"people.csv", "name,team\nann,shop\nbob,ops\n", ""},
		{"words.yaml", "- web\n- shop\n- ops\n", ""},
	} {
		result := mustScan(t, file(c.name, strings.ReplaceAll(c.text, "SUM", sum)), scan.Options{})
		sameText(t, c.name, report(result), strings.ReplaceAll(c.want, "SUM", sum))
	}
}
