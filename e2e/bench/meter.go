package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// A meter measures the processes of one trial: their processor time, and the
// most resident memory that those running at one time had reached.
//
// It samples the high-water marks in /proc, and so misses growth in a process's
// last 20 ms. The peak that wait reports is of no use: Linux counts in it the
// memory of the parent, which holds the servers.
type meter struct {
	mu      sync.Mutex
	running map[int]bool
	peak    int64
	cpu     time.Duration
}

func (m *meter) run(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	m.mu.Lock()
	if m.running == nil {
		m.running = map[int]bool{}
	}
	m.running[cmd.Process.Pid] = true
	m.mu.Unlock()

	err := cmd.Wait()

	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.running, cmd.Process.Pid)
	m.cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return err
}

func (m *meter) watch(ctx context.Context) {
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			m.sample()
		}
	}
}

func (m *meter) sample() {
	m.mu.Lock()
	defer m.mu.Unlock()
	var total int64
	for pid := range m.running {
		var kilobytes int64
		_, _ = fmt.Sscan(procField(fmt.Sprintf("/proc/%d/status", pid), "VmHWM"), &kilobytes)
		total += kilobytes << 10
	}
	m.peak = max(m.peak, total)
}

func (m *meter) read() (peak int64, cpu time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.peak, m.cpu
}

// procField returns the value of a "name: value" line, or "" if there is none.
func procField(path, name string) string {
	content, _ := os.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
