package keychain

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
)

// A file is one credential file. Its keys are "host[/path]" with a canonical host.
type file struct {
	entries map[string]Credential
	helpers map[string]string
	store   string
	// malformed has an error for each entry that cannot be read.
	malformed []error
}

type dockerConfig struct {
	Auths       map[string]json.RawMessage `json:"auths"`
	CredHelpers map[string]string          `json:"credHelpers"`
	CredsStore  string                     `json:"credsStore"`
}

// A dockerEntry leaves out the library's decoding of "auth", which refuses what people commonly write there.
type dockerEntry authn.AuthConfig

// parseFile reads Docker's config.json, which is also the form of Podman's auth.json and of an OpenShift
// pull secret, or a Kubernetes Secret that holds one. Its errors quote nothing but entries' names.
func parseFile(path string, data []byte) (*file, error) {
	data, err := payload.CheckedText(data)
	if err != nil {
		return nil, err
	}
	if data, err = unwrapSecret(data); err != nil {
		return nil, err
	}
	config, err := decodeConfig(data)
	if err != nil {
		return nil, err
	}
	f := &file{entries: map[string]Credential{}, helpers: map[string]string{}, store: config.CredsStore}
	for _, name := range slices.Sorted(maps.Keys(config.CredHelpers)) {
		f.helpers[canonicalKey(name)] = config.CredHelpers[name]
	}
	for _, name := range slices.Sorted(maps.Keys(config.Auths)) {
		f.addEntry(name, "the entry for "+name+" in "+path, config.Auths[name])
	}
	return f, nil
}

// addEntry keeps a malformed entry as one with trouble, since the run may never need its host.
func (f *file) addEntry(name, origin string, data json.RawMessage) {
	key := canonicalKey(name)
	earlier, taken := f.entries[key]
	secret, err := decodeEntry(data)
	if err != nil {
		err = fmt.Errorf("%s cannot be used: %w", origin, err)
		if f.malformed = append(f.malformed, err); !taken {
			f.entries[key] = Credential{Trouble: err}
		}
		return
	}
	if found := (Credential{Secret: secret, Origin: origin}); !found.Anonymous() && (earlier.Anonymous() || key == name) {
		f.entries[key] = found
	}
}

func decodeConfig(data []byte) (config dockerConfig, err error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return config, nil
	}
	if err = json.Unmarshal(data, &config); err == nil {
		// The old .dockercfg is the "auths" member alone.
		var bare map[string]dockerEntry
		if config.Auths == nil && json.Unmarshal(data, &bare) == nil {
			err = json.Unmarshal(data, &config.Auths)
		}
		return config, err
	}
	const form = `the form is {"auths": {"HOST": {"auth": "BASE64 OF USER:PASSWORD"}}}`
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return config, fmt.Errorf("line %d is not valid JSON: %s", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), form)
	}
	return config, errors.New("a value has the wrong type: " + form)
}

// unwrapSecret returns the file inside a Secret manifest, and any other data as it is.
func unwrapSecret(data []byte) ([]byte, error) {
	var secret struct {
		Kind       string            `yaml:"kind"`
		Data       map[string]string `yaml:"data"`
		StringData map[string]string `yaml:"stringData"`
	}
	if isSecret := yaml.Unmarshal(data, &secret) == nil && secret.Kind == "Secret"; !isSecret {
		return data, nil
	}
	if text := cmp.Or(secret.StringData[".dockerconfigjson"], secret.StringData[".dockercfg"]); text != "" {
		return []byte(text), nil
	}
	inner, err := decodeBase64(cmp.Or(secret.Data[".dockerconfigjson"], secret.Data[".dockercfg"]))
	if err != nil || len(inner) == 0 {
		return nil, errors.New("the Secret has no .dockerconfigjson in base64")
	}
	return inner, nil
}

func decodeEntry(data json.RawMessage) (authn.AuthConfig, error) {
	var e dockerEntry
	if json.Unmarshal(data, &e) != nil {
		return authn.AuthConfig{}, errors.New(`it is not of the form {"auth": "BASE64 OF USER:PASSWORD"}`)
	}
	secret := authn.AuthConfig{Username: e.Username, Password: e.Password, IdentityToken: e.IdentityToken, RegistryToken: e.RegistryToken}
	if e.Auth == "" {
		return secret, nil
	}
	pair, err := decodeBase64(e.Auth)
	// "echo user:password | base64" leaves a line end that is no part of the password.
	user, password, ok := strings.Cut(strings.TrimRight(string(pair), "\r\n"), ":")
	if err != nil || !ok {
		return secret, errors.New(`"auth" is not the base64 of USER:PASSWORD`)
	}
	secret.Username, secret.Password = user, password
	return secret, nil
}

func decodeBase64(s string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(s), "="))
}

// canonicalKey also reads the URLs that old clients wrote, such as https://index.docker.io/v1/.
func canonicalKey(name string) string {
	_, rest, isURL := strings.Cut(name, "://")
	if !isURL {
		rest = name
	}
	host, path, _ := strings.Cut(strings.TrimRight(rest, "/"), "/")
	if path == "" || (isURL && (path == "v1" || path == "v2")) {
		return canonicalHost(host)
	}
	return canonicalHost(host) + "/" + path
}
