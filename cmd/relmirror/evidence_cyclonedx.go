package main

import (
	"fmt"
	"io"
	"net/url"
	"path"
	"strconv"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

// printCycloneDX writes version 1.6, which the common scanners read. It has no time and no serial number, so that equal
// media gives equal bytes.
func printCycloneDX(w io.Writer, r *release.ReportResult) {
	var facts cdxProperties
	if r.Signature != nil {
		facts.add("media-signature", describeMediaSignature(r.Signature))
	}
	for _, waiver := range r.Waivers {
		facts.add("waiver", fmt.Sprintf("%s %s (%s): %s", waiver.Code, waiver.Image, describePlaces(waiver.Origins), waiver.Reason))
	}
	components := []cdx.Component{}
	for _, img := range r.Images {
		components = append(components, imageComponent(img))
	}
	for _, f := range r.Files {
		components = append(components, cdx.Component{Type: cdx.ComponentTypeFile, Name: f.Path, Hashes: cdxHashes(f.Digest)})
	}
	bom := cdx.NewBOM()
	bom.Components = &components
	bom.Metadata = &cdx.Metadata{
		Component: &cdx.Component{Type: cdx.ComponentTypePlatform, Name: r.Subject, Properties: facts.list()},
		Tools:     &cdx.ToolsChoice{Components: &[]cdx.Component{{Type: cdx.ComponentTypeApplication, Name: "relmirror", Version: buildVersion()}}},
	}
	_ = cdx.NewBOMEncoder(w, cdx.BOMFileFormatJSON).SetPretty(true).SetEscapeHTML(false).EncodeVersion(bom, cdx.SpecVersion1_6)
}

func imageComponent(img release.ImageReport) cdx.Component {
	var facts cdxProperties
	facts.add("bytes", strconv.FormatInt(img.Bytes, 10))
	if img.UpstreamDigest != "" {
		facts.add("upstream-digest", img.UpstreamDigest.String())
	}
	facts.add("platform", img.Platforms...)
	facts.add("verified-signer", signerNames(img)...)
	for _, doc := range img.Attachments {
		facts.add("attached:"+string(doc.Kind), doc.Digest.String()+" "+doc.Type)
	}
	occurrences := []cdx.EvidenceOccurrence{}
	for _, o := range img.Origins {
		occurrence := cdx.EvidenceOccurrence{Location: o.File, AdditionalContext: o.Object}
		if o.Line > 0 {
			occurrence.Line = &o.Line
		}
		occurrences = append(occurrences, occurrence)
	}
	c := cdx.Component{
		BOMRef: imageType(img) + ":" + sourceName(img), Type: cdx.ComponentTypeContainer, Name: img.Source.Repo.Path, Version: img.Source.Tag,
		Hashes: cdxHashes(img.Digest), Properties: facts.list(), Evidence: &cdx.Evidence{Occurrences: &occurrences},
	}
	if img.Kind == payload.KindChart {
		c.Type = cdx.ComponentTypeApplication
	}
	if img.Source.Repo.Host != payload.LocalHost {
		c.Name, c.PackageURL = img.Source.Repo.String(), packageURL(img)
	}
	return c
}

func packageURL(img release.ImageReport) string {
	qualifiers := url.Values{"repository_url": {img.Source.Repo.String()}}
	if img.Source.Tag != "" {
		qualifiers.Set("tag", img.Source.Tag)
	}
	return fmt.Sprintf("pkg:oci/%s@%s?%s", path.Base(img.Source.Repo.Path), url.QueryEscape(img.Digest.String()), qualifiers.Encode())
}

func cdxHashes(d digest.Digest) *[]cdx.Hash {
	algorithms := map[digest.Algorithm]cdx.HashAlgorithm{digest.SHA256: cdx.HashAlgoSHA256, digest.SHA384: cdx.HashAlgoSHA384, digest.SHA512: cdx.HashAlgoSHA512}
	return &[]cdx.Hash{{Algorithm: algorithms[d.Algorithm()], Value: d.Encoded()}}
}

// cdxProperties hold the facts that CycloneDX has no field for.
type cdxProperties []cdx.Property

func (p *cdxProperties) add(name string, values ...string) {
	for _, value := range values {
		*p = append(*p, cdx.Property{Name: "relmirror:" + name, Value: value})
	}
}

func (p *cdxProperties) list() *[]cdx.Property {
	if len(*p) == 0 {
		return nil
	}
	return (*[]cdx.Property)(p)
}
