// Package secret recognises text that plainly is a secret. Each function says what it has found, in words for
// a message, or returns "". They go by formats, since a wrong refusal teaches people to turn the check off.
package secret

import (
	"crypto/x509"
	"encoding/base64"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/shape"
)

// PullSecret is what credentials for a registry are called, in the form of Docker's config.json.
const PullSecret = "a pull secret"

const privateKey = "a private key"

// pemGap is what may stand between the lines of a key: in a file, in a quoted string, or in a comment.
const pemGap = `(?:[\s#]|\\+[rn])+`

// formats are unmistakable wherever they stand. Only a text that has the clue is searched for the pattern.
var formats = []struct {
	what, clue string
	pattern    *regexp.Regexp
}{
	// A header with no body is an example, or a program that looks for keys.
	{privateKey, "PRIVATE KEY", regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----` + pemGap +
		`(?:[\w-]+: [^\n\\]*` + pemGap + `)*[A-Za-z0-9+/=]{8,}(?:` + pemGap + `[A-Za-z0-9+/=]+)*` + pemGap + `-----END`)},
	{privateKey, "PuTTY-User-Key-File", regexp.MustCompile(`PuTTY-User-Key-File-\d: `)},
	{privateKey, "AGE-SECRET-KEY-1", regexp.MustCompile(`AGE-SECRET-KEY-1[0-9A-Z]{58}`)},
	{PullSecret, "auths", regexp.MustCompile(`"auths\\*"[\s\pZ:]+\{[^}]*"auth\\*"[\s\pZ:]+\\*"[A-Za-z0-9+/=]{8,}\\*"`)},
	{"an access token", "ghp_", regexp.MustCompile(`ghp_[A-Za-z0-9]{36}\b`)},
	{"an access token", "github_pat_", regexp.MustCompile(`github_pat_\w{82}\b`)},
	{"an access token", "glpat-", regexp.MustCompile(`glpat-[\w-]{20}`)},
	{"an AWS access key", "aws_secret_access_key", regexp.MustCompile(`aws_secret_access_key *= *[A-Za-z0-9+/]{40}`)},
}

// InText looks for keys and tokens, and returns the offset of the first that it finds.
func InText(text string) (what string, offset int) {
	for _, format := range formats {
		if !strings.Contains(text, format.clue) {
			continue
		}
		if at := format.pattern.FindStringIndex(text); at != nil {
			return format.what, at[0]
		}
	}
	return "", 0
}

var (
	dotEnv     = regexp.MustCompile(`^(secrets?|credentials)?\.env(\.|$)`)
	otherEnv   = regexp.MustCompile(`\.env(\.|$)|^\.(envrc|npmrc|pypirc)$`)
	sampleName = regexp.MustCompile(`\b(example|sample|template|dist)\b`)
	assignment = regexp.MustCompile(`(?m)(?:^|\r)[ \t]*(?:export +)?([\w/][\w./:-]*) *=([^\r\n]*)`)
	login      = regexp.MustCompile(`(?m)^(?:[^#\n]*\s)?password\s+(\S+)`)
	webToken   = regexp.MustCompile(`^\s*eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+\s*$`)
	keyStore   = regexp.MustCompile(`\.(p12|pfx|jks|jceks|keystore|keytab)$`)
	trustStore = regexp.MustCompile(`trust|cacerts`)
)

// InFile recognises the files that programs keep secrets in, by their name and their whole content.
func InFile(name, content string) string {
	name = strings.ToLower(path.Base(name))
	switch {
	case strings.TrimSpace(content) == "":
	case dotEnv.MatchString(name) && !sampleName.MatchString(name) && !choosesOnlyImages(content):
		return "a .env file"
	// Kustomize's params.env and the like mostly hold settings.
	case otherEnv.MatchString(name) && assignsSecret(content):
		return "a password or token"
	case (name == ".netrc" || name == "_netrc") && login.MatchString(content),
		name == ".git-credentials", name == ".pgpass", name == ".vault-token", name == "kubeadmin-password", webToken.MatchString(content):
		return "a password or token"
	case keyStore.MatchString(name) && !trustStore.MatchString(name):
		return "a key store"
	case isDERKey(content):
		return privateKey
	}
	return ""
}

// imageLine matches a line that sets an image or a part of one, a comment that assigns nothing else, or both.
var imageLine = regexp.MustCompile(`(?i)^[\s#]*((export +)?\w*(image|tag|version|registry|repository|repo|digest) *= *` +
	`["']?[\w./:${}-]*(@sha\d+:\w+)?["']?\s*)?(#[^=]*)?$`)

// choosesOnlyImages reports whether a .env file is like that of a Compose file which only chooses its images.
// Any line that it does not understand may be a secret.
func choosesOnlyImages(content string) bool {
	lines := strings.FieldsFunc(content, func(r rune) bool { return r == '\n' || r == '\r' })
	return !slices.ContainsFunc(lines, func(line string) bool { return !imageLine.MatchString(line) })
}

func assignsSecret(content string) bool {
	for _, match := range assignment.FindAllStringSubmatch(content, -1) {
		name, value := match[1], strings.Trim(match[2], " \t\"'")
		if (IsName(name) && IsLiteral(value)) || HasURLPassword(value) {
			return true
		}
	}
	return false
}

func isDERKey(content string) bool {
	const sequenceTag, largestKey = "\x30", 16 << 10
	if !strings.HasPrefix(content, sequenceTag) || len(content) > largestKey {
		return false
	}
	_, notPKCS8 := x509.ParsePKCS8PrivateKey([]byte(content))
	_, notRSA := x509.ParsePKCS1PrivateKey([]byte(content))
	_, notEC := x509.ParseECPrivateKey([]byte(content))
	return notPKCS8 == nil || notRSA == nil || notEC == nil
}

var (
	secretName = regexp.MustCompile(`(?i)(password|passwd|passphrase|[_.-](pass|pwd?|key)|token|secret|credentials?|(api|access|secret|private)key)$`)
	standIn    = regexp.MustCompile(`(?i)^(ENC\[|<.*>$|\*+$|\.\.\.$|x{3,}$|redacted$|true$|false$)`)
	// dollarWord matches a password such as $ecret1. A variable without braces is written in one case.
	dollarWord = regexp.MustCompile(`^\$\w*([a-z]\w*[A-Z\d]|[A-Z]\w*[a-z])\w*$`)
	// exampleWord matches the passwords that documentation puts in example URLs.
	exampleWord = regexp.MustCompile(`(?i)^(my|your)?[_-]?(pass(word|wd)?|pwd|token)$|%s`)
	urlLogin    = regexp.MustCompile(`://[^\s/:@]*:([^\s/@]+)@`)
)

// IsName reports whether a key or a variable is named as a secret.
func IsName(name string) bool { return secretName.MatchString(name) }

// IsLiteral reports whether value is more than a placeholder, an example, or what SOPS has encrypted.
func IsLiteral(value string) bool {
	value = strings.TrimSpace(value)
	if value == "" || standIn.MatchString(value) {
		return false
	}
	placeholder, ok := shape.PlaceholderAt(value, 0)
	return !ok || placeholder.End < len(value) || placeholder.DefaultEnd > 0 || dollarWord.MatchString(value)
}

// HasURLPassword reports whether text holds a URL with a password.
func HasURLPassword(text string) bool {
	if !strings.Contains(text, "@") {
		return false
	}
	for _, match := range urlLogin.FindAllStringSubmatch(text, -1) {
		if IsLiteral(match[1]) && !exampleWord.MatchString(match[1]) {
			return true
		}
	}
	return false
}

var joinToken = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

// IsJoinToken reports whether value is a token with which kubeadm or Talos joins a node, other than kubeadm's example.
func IsJoinToken(value string) bool {
	return joinToken.MatchString(value) && value != "abcdef.0123456789abcdef"
}

var userAndPassword = regexp.MustCompile(`^[!-9;-~]+:[ -~]+\s*$`)

// IsBasicAuth reports whether value is the base64 of USER:PASSWORD.
func IsBasicAuth(value string) bool {
	pair, err := base64.StdEncoding.DecodeString(value)
	return err == nil && userAndPassword.Match(pair)
}
