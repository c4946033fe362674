package find

import (
	"cmp"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// istioDefaults are the settings with which Istio names an image HUB/IMAGE:TAG-VARIANT.
type istioDefaults struct {
	hub, globalHub *tree.Node
	// proxyVariant overrides variant for the sidecar and the gateways.
	variant, proxyVariant string
}

func istioDefaultsOf(n *tree.Node) istioDefaults {
	return istioDefaults{
		hub: n.Get("hub"), globalHub: n.Get("global", "hub"),
		variant:      cmp.Or(n.Str("variant"), n.Str("global", "variant")),
		proxyVariant: n.Str("meshConfig", "defaultConfig", "image", "imageType"),
	}
}

// variantFor returns the nearest variant for the image at p, if its name starts at a hub.
func (w *walker) variantFor(start *tree.Node, p place) string {
	var variant, override string
	atHub := false
	for _, parent := range w.parents {
		if parent.defaults != nil {
			d := parent.defaults.istio
			variant, override = cmp.Or(d.variant, variant), cmp.Or(d.proxyVariant, override)
			atHub = atHub || d.hub == start || d.globalHub == start
		}
	}
	switch {
	case !atHub:
		return ""
	case p.name == "proxy":
		return cmp.Or(override, variant)
	}
	return variant
}

// withVariant appends a variant to the tag that s ends with. As in Istio, it replaces one that the tag has,
// and the variant "default" is written as nothing.
func (s segments) withVariant(variant string) segments {
	last := &s[len(s)-1]
	if !isOneWord(variant) || len(s) < 2 || s[len(s)-2].text != ":" || last.at.Text == nil || strings.Contains(last.text, "@") {
		return s
	}
	last.text = strings.TrimSuffix(strings.TrimSuffix(last.text, "-distroless"), "-debug")
	last.at = last.at.Slice(0, len(last.text))
	if variant == "default" {
		return s
	}
	return append(s, segment{text: "-" + variant})
}
