package scan_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func gzipped(text string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

// rewritten returns one document rewritten to m.test/k, by tag.
func rewritten(t *testing.T, docs []payload.Document, opts scan.Options) string {
	t.Helper()
	result := mustScan(t, docs, opts)
	out, problems := result.Rewrite(t.Context(), renamer(result, mirrorAt(t, "m.test/k", payload.LayoutPath), payload.PinTag))
	if len(problems) > 0 {
		t.Errorf("problems: %v", problems)
	}
	return string(out[0].Data)
}

func TestSecretsAndBinaryData(t *testing.T) {
	manifest := func(host string) string {
		return fmt.Sprintf("kind: Secret\nmetadata: {name: s, namespace: n}\ndata:\n  image: %s\n  pod.yaml: %q\n  key: AAEC/w==\n"+
			"---\nkind: ConfigMap\nmetadata: {name: c}\nbinaryData:\n  x: %s\n---\nkind: Secret\nmetadata: {name: empty}\n",
			b64(host+"/a/b:1\n"), b64("containers:\n- image: "+host+"/a/c\n"), b64(gzipped(`{"image": "`+host+`/a/d:1"}`)))
	}
	docs := file("s.yaml", manifest("quay.io"))
	sameText(t, "the output", rewritten(t, docs, scan.Options{}), manifest("m.test/k"))
	secrets := mustScan(t, docs, scan.Options{}).Secrets()
	if want := (payload.Origin{File: "s.yaml", Line: 1, Object: "Secret n/s"}); len(secrets) != 1 || secrets[0] != want {
		t.Errorf("secrets = %+v, want only %+v", secrets, want)
	}
}

func TestIgnitionHashIsRenewed(t *testing.T) {
	const config = `{"storage": {"files": [
	{"contents": {"compression": "gzip", "source": "data:;base64,%s", "verification": {"hash": "sha512-%s"}}},
	{"contents": {"source": "data:;base64,%s"}},
	{"contents": {"source": "https://example.com/f"}}]}}`
	pod, untouched := "image: quay.io/a/b:1\n", b64(gzipped("no reference here"))
	docs := file("c.ign", fmt.Sprintf(config, b64(gzipped(pod)), digest.SHA512.FromString(pod).Encoded(), untouched))
	sameText(t, "the report", report(mustScan(t, docs, scan.Options{})), "quay.io/a/b:1\nwarning not-scanned c.ign:4\n")

	out := rewritten(t, docs, scan.Options{})
	encoded := regexp.MustCompile(`base64,([^"]*)`).FindStringSubmatch(out)[1]
	r, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	if err != nil {
		t.Fatal(err)
	}
	got, _ := io.ReadAll(r)
	sameText(t, "the file", string(got), "image: m.test/k/a/b:1\n")
	sameText(t, "the config", out, fmt.Sprintf(config, encoded, digest.SHA512.FromBytes(got).Encoded(), untouched))
}

// Every case gives the same report, and keeps its form, however it was saved.
func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) func([]byte) []byte {
		return func(data []byte) []byte {
			out, _ := unicode.UTF16(order, mark).NewEncoder().Bytes(data)
			return out
		}
	}
	crlf := func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")) }
	forms := map[string]func([]byte) []byte{
		"crlf":              crlf,
		"bom":               func(data []byte) []byte { return append([]byte("\ufeff"), data...) },
		"no final newline":  func(data []byte) []byte { return bytes.TrimSuffix(data, []byte("\n")) },
		"powershell":        func(data []byte) []byte { return utf16(unicode.LittleEndian, unicode.UseBOM)(crlf(data)) },
		"utf-16 big-endian": utf16(unicode.BigEndian, unicode.UseBOM),
		"latin-1":           func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("a comment"), []byte("caf\xe9 \x93")) },
	}
	for _, s := range samples(t) {
		for name, save := range forms {
			t.Run(s.name+"/"+name, func(t *testing.T) {
				var docs []payload.Document
				for _, doc := range s.input {
					docs = append(docs, payload.Document{Path: doc.Path, Data: save(doc.Data)})
				}
				result := mustScan(t, docs, scan.Options{})
				sameText(t, "the report", report(result), s.want)
				out, _ := result.Rewrite(t.Context(), renamer(result, mirrorAt(t, "m.test/k", payload.LayoutPath), payload.PinTag))
				for i, want := range s.expected {
					sameText(t, want.Path, string(out[i].Data), string(save(want.Data)))
				}
			})
		}
	}
}

func TestBytesThatAreNotUTF8StayBesideARewrite(t *testing.T) {
	for name, text := range map[string]string{
		"plain.yaml":   "caf\xe9: run \xe9\xe8 --image=HOST/a/b:1 \xff\n",
		"flow.yaml":    "{a: \"\xe9é\\t\", b: '\x93it''s HOST/a/b:1', image: HOST/a/b:1}\n",
		"literal.yaml": "\ufeffdata:\n  c.yaml: |\n    # \x80\x81\n    a\xe9: {x: \xe9, image: HOST/a/b:1}\n",
		"a.json":       "{\"a\": \"\xe9\\n HOST/a/b:1\", \"b\": \"\xe9's HOST/a/b:1\"}",
		"run.sh":       "echo \xe9; podman run HOST/a/b:1 # \xe9\n",
	} {
		got := rewritten(t, file(name, strings.ReplaceAll(text, "HOST", "quay.io")), scan.Options{})
		sameText(t, name, got, strings.ReplaceAll(text, "HOST", "m.test/k"))
	}
}

func TestTextThatCannotBeDecodedIsNeverSkipped(t *testing.T) {
	const text = "# 镜像、一\nimage: quay.io/a/b:1\n"
	saved := func(e encoding.Encoding) string {
		data, _ := e.NewEncoder().String(text)
		return data
	}
	unmarked := saved(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM))
	for form, data := range map[string]string{
		"UTF-16LE":          unmarked,
		"UTF-16BE":          saved(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
		"UTF-32LE":          saved(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
		"UTF-32BE":          saved(utf32.UTF32(utf32.BigEndian, utf32.UseBOM)),
		"appended to UTF-8": strings.Repeat("# a comment\n", 1000) + unmarked,
		"cut short":         "\xff\xfe" + unmarked[:len(unmarked)-1],
	} {
		for _, name := range []string{"a.yaml", "images.txt", "app.conf"} {
			problems := mustScan(t, file(name, data), scan.Options{}).Problems()
			if problems.Worst() != payload.BadInput || !strings.Contains(problems[0].Message, "UTF-16") {
				t.Errorf("%s in %s: got %v", name, form, problems)
			}
		}
		secret := file("s.yaml", "kind: Secret\nmetadata: {}\ndata:\n  c: "+b64(data))
		sameText(t, form, report(mustScan(t, secret, scan.Options{})), "warning not-scanned s.yaml:4\n")
	}
	binary := file(".DS_Store", "\x00\x00\x00\x01Bud1"+strings.Repeat("\x00", 32)+unmarked)
	sameText(t, "a binary with such text", report(mustScan(t, binary, scan.Options{})), "note not-scanned .DS_Store\n")
}

func TestBinariesAreNoted(t *testing.T) {
	docs := append(file("a.tgz", gzipped("image: quay.io/a/b:1")), file("b.yaml", "\x00\x01\x02\x03\x00\x00\x00\x05")...)
	sameText(t, "the report", report(mustScan(t, docs, scan.Options{})), "note not-scanned a.tgz\nbad-input unreadable b.yaml\n")
}

func TestValueIsQuotedWhenItMustBe(t *testing.T) {
	result := mustScan(t, file("a.yaml", "a: {image: quay.io/a/b:1}\n"), scan.Options{})
	out, problems := result.Rewrite(t.Context(), renamer(result, mirrorAt(t, "[fd00::1]:5000", payload.LayoutPath), payload.PinTag))
	sameText(t, fmt.Sprint("the output", problems), string(out[0].Data), "a: {image: \"[fd00::1]:5000/a/b:1\"}\n")
}
