package rewrite_test

import (
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ref(name string) payload.Ref { return must(payload.ParseRef(name)) }

func sum(seed string) string { return digest.FromString(seed).String() }

func mirror(to string, layout payload.Layout) payload.Mirror {
	m := must(payload.ParseMirror(to))
	m.Layout = layout
	return m
}

// images returns resolved images that a container names.
func images(names ...string) []payload.Image {
	var list []payload.Image
	for _, name := range names {
		list = append(list, image(name, payload.RoleContainer))
	}
	return list
}

func image(name string, role payload.Role) payload.Image {
	img := payload.Image{Source: ref(name), Origins: []payload.Origin{{File: "a.yaml", Line: 1, Role: role}}}
	if img.Digest = img.Source.Digest; img.Digest == "" {
		img.Digest = digest.FromString(name)
	}
	return img
}

func placed(m payload.Mirror, list ...payload.Image) *payload.Lock {
	placement, problems := payload.Place(list, m)
	if len(problems) > 0 {
		panic(problems)
	}
	return &payload.Lock{Content: payload.Inventory{Images: list}, Placement: placement}
}
