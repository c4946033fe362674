package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// printSetUp describes the machine, and the link as a plain client finds it.
func printSetUp(ctx context.Context, opts *options) error {
	fmt.Printf("Machine: %d cores of %s, %s, load average %s at the start.\n",
		runtime.NumCPU(), procField("/proc/cpuinfo", "model name"), runtime.Version(), loadAverage())
	if opts.size != 1 || opts.count != 1 {
		fmt.Printf("Scaled run (-size %g -count %g): the targets are set for the full size.\n", opts.size, opts.count)
	}
	rtt, one, many, err := measureLink(ctx, opts.dir)
	if err != nil {
		return fmt.Errorf("measuring the link: %w", err)
	}
	fmt.Printf("Capped link, measured: %.1f ms a round trip, %.1f MB/s on one connection, %.1f MB/s on eight.\n",
		rtt.Seconds()*1000, one/mb, many/mb)
	return nil
}

func loadAverage() string {
	content, _ := os.ReadFile("/proc/loadavg")
	load := "unknown"
	_, _ = fmt.Sscan(string(content), &load)
	return load
}

func measureLink(ctx context.Context, parent string) (rtt time.Duration, one, many float64, err error) {
	dir, err := os.MkdirTemp(parent, "relmirror-bench-")
	if err != nil {
		return 0, 0, 0, err
	}
	defer os.RemoveAll(dir)
	l, err := lab.Start(dir)
	if err != nil {
		return 0, 0, 0, err
	}
	defer l.Close()

	const size, connections = 5 * mb, 8
	zeros := make([]byte, size)
	server, err := l.Serve("link.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.URL.RawQuery)
		_, _ = w.Write(zeros[:n])
	}))
	if err != nil {
		return 0, 0, 0, err
	}
	l.Proxy.Shape(server, capped.upstream)
	var clients []*http.Client
	for range connections {
		clients = append(clients, l.Client())
	}
	timed := func(clients []*http.Client, bytes int) time.Duration {
		start := time.Now()
		if err == nil {
			err = download(ctx, clients, bytes)
		}
		return time.Since(start)
	}
	timed(clients, 0) // opens the connections
	rtt = timed(clients[:1], 0)
	one = size / (timed(clients[:1], size) - rtt).Seconds()
	many = connections * size / (timed(clients, size) - rtt).Seconds()
	return rtt, one, many, err
}

func download(ctx context.Context, clients []*http.Client, bytes int) error {
	var group errgroup.Group
	for _, client := range clients {
		group.Go(func() error {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint("https://link.test/?", bytes), nil)
			if err != nil {
				return err
			}
			resp, err := client.Do(req)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			_, err = io.Copy(io.Discard, resp.Body)
			return err
		})
	}
	return group.Wait()
}
