package config

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// A Path names a local file. In relmirror.yaml it is relative to that file. A source may also be a URL.
type Path string

func (p *Path) rebase(dir string) {
	if *p != "-" && *p != "" && !filepath.IsAbs(string(*p)) && !strings.HasPrefix(string(*p), "https://") && !strings.HasPrefix(string(*p), "http://") {
		*p = Path(filepath.Join(dir, string(*p)))
	}
}

// Strings returns paths as plain strings.
func Strings(paths []Path) []string {
	out := make([]string, len(paths))
	for i, p := range paths {
		out[i] = string(p)
	}
	return out
}

// A PathOrRef names a local file if there is one, and otherwise something remote.
type PathOrRef string

func (p *PathOrRef) rebase(dir string) {
	local := Path(*p)
	if local.rebase(dir); PathOrRef(local).IsLocal() {
		*p = PathOrRef(local)
	}
}

// IsLocal reports whether a file or directory of that name exists.
func (p PathOrRef) IsLocal() bool {
	_, err := os.Stat(string(p))
	return err == nil
}

// A Size is a number of bytes.
type Size int64

// UnmarshalText reads "500MB", "4GiB", "10MB/s" or a plain number.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(strings.TrimSuffix(string(text), "/s"))
	if err != nil || n == 0 || n > math.MaxInt64/2 {
		return fmt.Errorf("%q is not a size, such as 500MB or 4GiB", text)
	}
	*s = Size(n)
	return nil
}

// A Count is a whole number of at least 1. Its zero value means that none was given.
type Count int

// UnmarshalText reads a decimal number.
func (c *Count) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	if err != nil || n < 1 {
		return fmt.Errorf("%q is not a whole number of at least 1", text)
	}
	*c = Count(n)
	return nil
}
