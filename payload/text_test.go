package payload_test

import (
	"testing"

	"github.com/relmirror/relmirror/payload"
)

func TestText(t *testing.T) {
	for name, c := range map[string]struct{ data, want string }{
		"empty":                 {"", ""},
		"UTF-8":                 {"é: 1\r\n", "é: 1\r\n"},
		"UTF-8 with a mark":     {"\ufeffé", "é"},
		"only a mark":           {"\xff\xfe", ""},
		"UTF-16LE":              {"\xff\xfea\x00\xe9\x00", "aé"},
		"UTF-16BE":              {"\xfe\xff\x00a\x00\xe9", "aé"},
		"UTF-16 cut short":      {"\xff\xfea\x00b", "a\ufffd"},
		"UTF-16 without a mark": {"a\x00b\x00", "a\x00b\x00"},
		"Latin-1":               {"caf\xe9", "caf\xe9"},
		"Latin-1 with a mark":   {"\ufeffcaf\xe9", "caf\xe9"},
	} {
		if got := string(payload.Text([]byte(c.data))); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
