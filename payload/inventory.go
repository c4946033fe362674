package payload

import (
	"encoding/json"

	"github.com/opencontainers/go-digest"
)

// An Inventory is what a release needs. It does not depend on any mirror.
type Inventory struct {
	// Images are as [Merge] returns them.
	Images        []Image        `json:"images"`
	Releases      []Release      `json:"releases,omitempty"`
	Catalogs      []Catalog      `json:"catalogs,omitempty"`
	Substitutions []Substitution `json:"substitutions,omitempty"`
	// Waivers record what the user chose not to mirror, and the findings that they accepted.
	Waivers []Waiver `json:"waivers,omitempty"`
	// Dropped are values that only looked like images, and for which the registry answered 404.
	Dropped []Image `json:"dropped,omitempty"`
	// Fetched are the charts, artifacts and URLs that were downloaded to find the images, sorted by request.
	Fetched []Fetched `json:"fetched,omitempty"`
	Options Options   `json:"options,omitzero"`
	// TrustedRoot is the Sigstore trusted_root.json that keyless signatures were checked against.
	TrustedRoot json.RawMessage `json:"trustedRoot,omitempty"`
}

// Fetched records what a request for a chart, an artifact or a URL gave.
type Fetched struct {
	// Request is the address with its version or range, and without credentials.
	Request string `json:"request"`
	// Source is the [Image.Source] of a chart or an artifact. A plain file has none.
	Source Ref `json:"source,omitzero"`
	// Digest is that of the manifest for what a registry served, and otherwise that of the file.
	Digest digest.Digest `json:"digest"`
}

// A Substitution records that references to one image were replaced by another.
type Substitution struct {
	Image Ref `json:"image"`
	With  Ref `json:"with"`
	// Component is set when With is that component of a release.
	Component string   `json:"component,omitempty"`
	Origins   []Origin `json:"origins,omitempty"`
}

// Codes of the waivers that come from a setting, and not from an accepted finding.
const (
	CodeExcluded Code = "excluded"
	CodeTrimmed  Code = "platforms-trimmed"
)

// A Waiver records one excluded image, trimmed index or accepted finding.
type Waiver struct {
	Code    Code     `json:"code"`
	Image   string   `json:"image,omitempty"`
	Origins []Origin `json:"origins,omitempty"`
	Reason  string   `json:"reason"`
}
