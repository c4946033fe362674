package openshift

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

const bootImagesName = "coreos-bootimages"

// A bootStream is CoreOS stream metadata. Of its artifacts, only the KubeVirt disk is a container image.
type bootStream struct {
	Architectures map[string]struct {
		Images struct {
			KubeVirt struct {
				Image     string `json:"image"`
				DigestRef string `json:"digest-ref"`
			} `json:"kubevirt"`
		} `json:"images"`
	} `json:"architectures"`
}

// addBootImages adds each boot disk as the component "kube-virt-container[-<stream>]-<arch>".
func (rel *release) addBootImages(v platform) error {
	return eachObject(v.files, "ConfigMap", bootImagesName, func(cm object) error {
		if cm.Metadata.Name != bootImagesName {
			return nil
		}
		streams, err := bootStreams(cm)
		for _, prefix := range slices.Sorted(maps.Keys(streams)) {
			if err := rel.addBootStream(v, cm.file, prefix, streams[prefix]); err != nil {
				return err
			}
		}
		return err
	})
}

func (rel *release) addBootStream(v platform, file, prefix string, stream bootStream) error {
	for _, arch := range slices.Sorted(maps.Keys(stream.Architectures)) {
		disk := stream.Architectures[arch].Images.KubeVirt
		name := cmp.Or(disk.DigestRef, disk.Image)
		if name == "" {
			continue
		}
		ref, err := payload.ParseRef(name)
		if err != nil {
			return fmt.Errorf("the KubeVirt disk for %s: %w", arch, err)
		}
		if alias, err := payload.ParseRef(disk.Image); err == nil {
			rel.aliases = append(rel.aliases, alias)
		}
		if rel.opts.NoBootImages {
			rel.aliases = append(rel.aliases, ref)
			continue
		}
		rel.addComponent(v, file, payload.RoleBootImage, payload.Component{Name: prefix + "-" + arch, Image: ref})
	}
	return nil
}

// bootStreams returns the ConfigMap's streams by the start of their components' names.
func bootStreams(cm object) (map[string]bootStream, error) {
	const prefix = "kube-virt-container"
	texts := map[string]json.RawMessage{}
	if text := cm.Data["stream"]; text != "" {
		texts[prefix] = []byte(text)
	}
	var named map[string]json.RawMessage
	if err := json.Unmarshal([]byte(cmp.Or(cm.Data["streams"], "{}")), &named); err != nil {
		return nil, fmt.Errorf("data.streams: %w", err)
	}
	for name, text := range named {
		var quoted string
		if json.Unmarshal(text, &quoted) == nil {
			text = []byte(quoted)
		}
		texts[prefix+"-"+name] = text
	}
	streams := map[string]bootStream{}
	for name, text := range texts {
		var stream bootStream
		if err := json.Unmarshal(text, &stream); err != nil {
			return nil, fmt.Errorf("the stream of %s: %w", name, err)
		}
		streams[name] = stream
	}
	return streams, nil
}
