package worker

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"text/template"
	"time"
)

// A certificate replaces the random ones that templates generate.
type certificate struct{ Cert, Key string }

// deterministicFuncs replaces the template functions whose results vary, so that two renderings differ only
// where their values do. It also saves generating keys each time. Such a rendering is never output.
func deterministicFuncs() template.FuncMap {
	funcs := template.FuncMap{
		"now":     func() time.Time { return time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC) },
		"uuidv4":  func() string { return "00000000-0000-4000-8000-000000000000" },
		"randInt": func(low, _ int) int { return low },
		"shuffle": func(s string) string { return s },
		"keys":    sortedKeys,
		"values":  valuesByKey,
		"randBytes": func(n int) string {
			return base64.StdEncoding.EncodeToString(make([]byte, n))
		},
	}
	for name, letter := range map[string]string{"randAlpha": "a", "randAlphaNum": "a", "randAscii": "a", "randNumeric": "1"} {
		funcs[name] = func(n int) string { return strings.Repeat(letter, n) }
	}
	for _, name := range []string{"ago", "bcrypt", "encryptAES", "genPrivateKey", "htpasswd"} {
		funcs[name] = func(...any) string { return name }
	}
	for _, name := range []string{
		"buildCustomCert", "genCA", "genCAWithKey",
		"genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
	} {
		funcs[name] = func(...any) certificate { return certificate{Cert: "certificate", Key: "key"} }
	}
	return funcs
}

func sortedKeys(tables ...map[string]any) []string {
	keys := []string{}
	for _, t := range tables {
		keys = append(keys, slices.Sorted(maps.Keys(t))...)
	}
	return keys
}

func valuesByKey(t map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(t) {
		values = append(values, t[key])
	}
	return values
}
