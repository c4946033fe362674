package ui

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/relmirror/relmirror/mirror"
)

// onTerminal returns what use writes to a console on a pseudo-terminal of the given width.
func onTerminal(t *testing.T, columns uint16, use func(*Console)) string {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	defer screen.Close()
	fd := int(screen.Fd())
	check(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	check(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	check(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_WRONLY|unix.O_NOCTTY, 0)
	check(err)
	use(New(terminal, Options{}))
	check(terminal.Close())
	shown, _ := io.ReadAll(screen) // A terminal that was closed ends with EIO.
	return string(shown)
}

func TestColourOnATerminal(t *testing.T) {
	for _, tt := range []struct{ term, noColour, want string }{
		{"xterm", "", "relmirror: \x1b[1;31merror\x1b[0m: denied\r\n"},
		{"xterm", "1", "relmirror: error: denied\r\n"},
		{"dumb", "", "relmirror: error: denied\r\n"},
	} {
		t.Setenv("TERM", tt.term)
		t.Setenv("NO_COLOR", tt.noColour)
		if got := onTerminal(t, 80, func(c *Console) { c.Log.Error("denied") }); got != tt.want {
			t.Errorf("TERM=%s NO_COLOR=%s: got %q, want %q", tt.term, tt.noColour, got, tt.want)
		}
	}
}

func TestBarFitsTheTerminal(t *testing.T) {
	t.Setenv("TERM", "xterm")
	for _, columns := range []uint16{80, 50} {
		shown := onTerminal(t, columns, func(c *Console) {
			c.Progress(mirror.Progress{Images: 10000, ImagesDone: 5000, Bytes: 999e12, BytesDone: 500e12})
			defer c.EndProgress()
			c.show(c.transfer)
		})
		if !strings.Contains(shown, "50% [=") {
			t.Errorf("no bar at %d columns: %q", columns, shown)
		}
		for line := range strings.SplitSeq(erasures.Replace(shown), "\r") {
			if len(line) >= int(columns) {
				t.Errorf("%q does not fit %d columns", line, columns)
			}
		}
	}
}

func TestTableFitsTheTerminal(t *testing.T) {
	shown := onTerminal(t, 40, func(c *Console) {
		out := NewOutput(c.w)
		Table(out, []string{"IMAGE", "TARGET"}, [][]string{{strings.Repeat("x", 90), strings.Repeat("y", 50)}})
		out.Flush()
	})
	for line := range strings.SplitSeq(shown, "\r\n") {
		if len(line) > 40 {
			t.Errorf("%q does not fit", line)
		}
	}
	if strings.Count(shown, "x") != 90 || strings.Count(shown, "y") != 50 {
		t.Errorf("text was lost:\n%s", shown)
	}
}
