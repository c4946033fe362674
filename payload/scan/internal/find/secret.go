package find

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/secret"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// Secrets returns the secrets that the file's name or its raw text reveals, comments included. data is the file's content.
func (f *File) Secrets(data []byte) []payload.Origin {
	text := strings.TrimPrefix(f.text, bom)
	if f.text == "" {
		text = string(data) // It is binary.
	}
	if what, offset := secret.InText(text); what != "" {
		return []payload.Origin{{File: f.Path, Line: 1 + strings.Count(text[:offset], "\n"), Why: what}}
	}
	// A file may be one key or pull secret in base64. Of any other file, this decodes too little to match.
	const largestEncoded = 32 << 10
	decoded, _ := base64.StdEncoding.DecodeString(text[:min(len(text), largestEncoded)])
	encoded, _ := secret.InText(string(decoded))
	if what := cmp.Or(encoded, secret.InFile(f.Path, text)); what != "" {
		return []payload.Origin{{File: f.Path, Why: what}}
	}
	return nil
}

func (w *walker) foundSecret(at splice.Span, what string) {
	w.out.Secrets = append(w.out.Secrets, payload.Origin{File: w.file.Path, Line: at.Line(), Object: w.object.title, Why: what})
}

// checkSecretObject records n if it is a Secret with data, or the Secrets that it lists with no kind of their own.
func (w *walker) checkSecretObject(n *tree.Node, kind string) {
	if kind == "Secret" && w.holdsData(n) {
		w.out.Secrets = append(w.out.Secrets, payload.Origin{File: w.file.Path, Line: n.Start().Line(), Object: title(n, kind)})
	}
	if kind == "SecretList" {
		for _, item := range n.Get("items").Items() {
			if item.Str("kind") == "" {
				w.checkSecretObject(item, "Secret")
			}
		}
	}
}

// holdsData reports whether a Secret has a value that is written out. A template that fills some values in
// often has plain settings beside them, so there only a key that is named as a secret counts.
func (w *walker) holdsData(n *tree.Node) bool {
	var literal, named, templated bool
	for _, field := range []string{"data", "stringData"} {
		for key, value := range n.Get(field).Pairs() {
			switch {
			case w.inTemplate && shape.IsTemplate(key+value.Value):
				templated = true
			case value.HasText() && secret.IsLiteral(w.field(value).String()): // A Template's parameter may have a value.
				literal, named = true, named || secret.IsName(key)
			}
		}
	}
	return named || (literal && !templated)
}

// secretIn says what secret a string is, going by where it stands.
func (w *walker) secretIn(text string, p place) string {
	switch {
	case p.name == "auth" && secret.IsBasicAuth(text):
		return secret.PullSecret
	case p.name == "token" && secret.IsJoinToken(text):
		return "a token that joins nodes to a cluster"
	case !p.label.Prose && secret.HasURLPassword(text):
		return "a password in a URL"
	case p.parentName == "data" || p.parentName == "binaryData":
		return secret.InFile(p.name, text)
	case !slices.Contains([]string{"auth", "password", "token", "identitytoken", "registrytoken", "client-key-data"}, p.name) || !secret.IsLiteral(text):
		return ""
	case w.keyAbove(2) == "auths":
		return secret.PullSecret
	case p.parentName == "user" && w.keyAbove(3) == "users":
		return "a kubeconfig's credentials"
	// The registry settings of k3s and Talos, and Helm's repositories.yaml.
	case p.parentName == "auth" && strings.HasPrefix(w.keyAbove(3), "config") && strings.ContainsAny(w.keyAbove(2), ".:"),
		p.name == "password" && w.keyAbove(2) == "repositories":
		return "a registry's or repository's password"
	}
	return ""
}

// keyAbove returns the key that many steps before the current value's own.
func (w *walker) keyAbove(steps int) string {
	if steps >= len(w.path) {
		return ""
	}
	return w.path[len(w.path)-1-steps].Key
}
