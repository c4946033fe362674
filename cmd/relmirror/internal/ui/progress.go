package ui

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"

	"github.com/relmirror/relmirror/mirror"
)

const (
	redrawEvery = 200 * time.Millisecond
	lineEvery   = 5 * time.Second
)

// A transfer shows totals on a timer, so that a stall shows as a falling rate and not as silence.
type transfer struct {
	totals  mirror.Progress
	started time.Time
	bar     *progressbar.ProgressBar // nil off a terminal
	stop    chan struct{}
	// step is the work that follows the copy, shown in place of the totals. announced is the last step that was printed.
	step, announced string
}

// Progress takes the latest totals. The first call starts the display, and [Console.EndProgress] ends it.
func (c *Console) Progress(totals mirror.Progress) {
	if c.opts.Quiet {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transfer == nil {
		c.transfer = &transfer{started: time.Now(), stop: make(chan struct{})}
		every := lineEvery
		if c.terminal {
			c.transfer.bar, every = c.newBar(), redrawEvery
		}
		go c.showEvery(every, c.transfer)
	}
	c.transfer.totals, c.transfer.step = totals, ""
}

// Step replaces the totals by the name of the work under way. A step that ends before the next redraw is never shown.
func (c *Console) Step(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transfer != nil {
		c.transfer.step = name
	}
}

// EndProgress removes the bar.
func (c *Console) EndProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transfer != nil {
		c.transfer.hide()
		close(c.transfer.stop)
		c.transfer = nil
	}
}

// barSteps is the bar's fixed scale. The total keeps growing, so describe makes the figures beside the bar.
const barSteps = 1000

func (c *Console) newBar() *progressbar.ProgressBar {
	return progressbar.NewOptions(barSteps,
		progressbar.OptionSetWriter(c.w),
		progressbar.OptionSetWidth(12),
		progressbar.OptionUseANSICodes(true),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetElapsedTime(false),
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionSetTheme(progressbar.ThemeASCII),
	)
}

func (c *Console) showEvery(every time.Duration, t *transfer) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-t.stop:
			return
		case <-ticker.C:
			c.show(t)
		}
	}
}

func (c *Console) show(t *transfer) {
	c.mu.Lock()
	totals, current := t.totals, c.transfer == t
	text := cmp.Or(t.step, describe(totals, time.Since(t.started)))
	repeated := t.step != "" && t.step == t.announced
	t.announced = t.step
	if current && t.bar != nil {
		t.bar.Describe(fit(text, c.columns()-barColumns) + "\x1b[K")
		// The bar stops drawing once it is full, so it stays one step short. A failure to draw does not stop the copy.
		_ = t.bar.Set64(min(barSteps-1, barSteps*totals.BytesDone/max(totals.Bytes, 1)))
	}
	c.mu.Unlock()
	switch {
	case !current || t.bar != nil:
	case c.opts.JSON:
		c.Log.Info("progress", slog.Int("images", totals.Images), slog.Int("imagesDone", totals.ImagesDone),
			slog.Int64("bytes", totals.Bytes), slog.Int64("bytesDone", totals.BytesDone))
	case !repeated:
		c.Log.Info(text)
	}
}

// barColumns are taken by the percentage, the bar and the spaces around them.
const barColumns = 24

// columns is asked at each redraw, because a window can be resized.
func (c *Console) columns() int { return cmp.Or(terminalWidth(c.w), 80) }

// fit drops figures from the left until text is no wider than room: a line that wraps cannot be redrawn.
func fit(text string, room int) string {
	for text != "" && len(text) > room {
		_, text, _ = strings.Cut(text, ", ")
	}
	return text
}

// hide clears the bar's line until its next redraw. The console is locked.
func (t *transfer) hide() {
	if t != nil && t.bar != nil {
		_ = t.bar.Clear()
	}
}

// describe returns the figures of a transfer, short enough to fit beside the bar in 80 columns.
func describe(t mirror.Progress, elapsed time.Duration) string {
	text := fmt.Sprintf("%d/%d images", t.ImagesDone, t.Images)
	if t.Charts > 0 {
		text += "+charts"
	}
	if t.Bytes == 0 {
		return text
	}
	text += fmt.Sprintf(", %s/%s", Bytes(t.BytesDone), Bytes(t.Bytes))
	// With no bytes left to move, a rate would only fall.
	if rate := float64(t.BytesDone) / elapsed.Seconds(); t.BytesDone < t.Bytes {
		text += ", " + Bytes(int64(rate)) + "/s"
		if rate >= 1 {
			text += ", " + timeLeft(float64(t.Bytes-t.BytesDone)/rate) + " left"
		}
	}
	return strings.TrimPrefix(text, "0/0 images, ") // Hashing media counts only bytes.
}

func timeLeft(seconds float64) string {
	switch {
	case seconds < 100:
		return fmt.Sprintf("%.0fs", max(seconds, 1))
	case seconds < 100*60:
		return fmt.Sprintf("%.0fm", seconds/60)
	}
	return fmt.Sprintf("%.0fh", min(seconds/3600, 999))
}

// Bytes spells a size in the decimal units that links and disks are sold in.
func Bytes(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }

// Count gives "1 image" or "2 images".
func Count(n int, noun string) string { return english.Plural(n, noun, "") }

// CountImages gives "5 images" or "4 images and 1 chart", for a total of which some are charts.
func CountImages(total, charts int) string {
	if charts == 0 {
		return Count(total, "image")
	}
	return Count(total-charts, "image") + " and " + Count(charts, "chart")
}
