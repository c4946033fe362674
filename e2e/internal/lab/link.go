package lab

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// A Link describes the network between a client and a server. Rates count
// bytes a second, TLS included; 0 is no limit.
type Link struct {
	// RTT is the round trip. Opening a connection costs one, and so does
	// each exchange on it, those of the TLS handshake too.
	RTT time.Duration
	// Rate limits what the server sends, on all connections together.
	Rate float64
	// ConnRate limits what it sends on each connection.
	ConnRate float64
	// UploadRate limits what it takes in, on all connections together.
	UploadRate float64
}

// A shaper applies a Link to connections.
//
// The whole round trip is spent in one direction, which neither end can tell
// from half in each. It is the direction that carries little, since delaying
// bytes means copying them: requests where the link limits downloads, replies
// otherwise.
type shaper struct {
	Link
	shared, uploads *pacer
}

func newShaper(link Link) *shaper {
	return &shaper{Link: link, shared: &pacer{rate: link.Rate}, uploads: &pacer{rate: link.UploadRate}}
}

func (s *shaper) wrap(conn net.Conn) net.Conn {
	if s.UploadRate > 0 {
		conn = &slowReadConn{conn, s.uploads}
	}
	if s.Rate == 0 && s.ConnRate == 0 {
		if s.RTT == 0 {
			return conn
		}
		return delayWrites(conn, s.RTT)
	}
	if s.RTT > 0 {
		conn = delayReads(conn, s.RTT)
	}
	return &pacedConn{Conn: conn, pacers: []*pacer{{rate: s.ConnRate}, s.shared}}
}

// pacerSlack is how far behind its schedule a sender may fall and still catch
// up. It absorbs late wake-ups on a busy machine, as a router's queue would,
// and is all the credit that an idle link earns.
const pacerSlack = 10 * time.Millisecond

// pacerQuantum is the shortest wait worth a sleep; shorter ones add up.
const pacerQuantum = 2 * time.Millisecond

// A pacer gives each write its turn on a wire of a fixed rate.
type pacer struct {
	rate float64

	mu   sync.Mutex
	free time.Time // when the wire has sent all it was given
}

// reserve books n bytes and returns how long after now they have been sent.
func (p *pacer) reserve(now time.Time, n int) time.Duration {
	if p.rate == 0 {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if earliest := now.Add(-pacerSlack); p.free.Before(earliest) {
		p.free = earliest
	}
	p.free = p.free.Add(time.Duration(float64(n) / p.rate * float64(time.Second)))
	return p.free.Sub(now)
}

type pacedConn struct {
	net.Conn
	pacers []*pacer
}

func (c *pacedConn) Write(b []byte) (int, error) {
	var wait time.Duration
	now := time.Now()
	for _, p := range c.pacers {
		wait = max(wait, p.reserve(now, len(b)))
	}
	if wait >= pacerQuantum {
		time.Sleep(wait)
	}
	return c.Conn.Write(b)
}

// A slowReadConn reads no faster than its pacer allows, so the client's bytes queue in the kernel's buffers.
type slowReadConn struct {
	net.Conn
	pacer *pacer
}

func (c *slowReadConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if wait := c.pacer.reserve(time.Now(), n); wait >= pacerQuantum {
		time.Sleep(wait)
	}
	return n, err
}

// A delayLine passes bytes on to a connection a fixed time after it got them.
type delayLine struct {
	delay   time.Duration
	packets chan packet
	done    chan struct{}
}

// A packet without data ends the line.
type packet struct {
	data []byte
	due  time.Time
}

// newDelayLine returns a line that closes out when it ends.
func newDelayLine(out net.Conn, delay time.Duration) *delayLine {
	line := &delayLine{delay: delay, packets: make(chan packet, 1024), done: make(chan struct{})}
	go func() {
		defer close(line.done)
		defer out.Close()
		for p := range line.packets {
			time.Sleep(time.Until(p.due))
			if p.data == nil {
				return
			}
			if _, err := out.Write(p.data); err != nil {
				return
			}
		}
	}()
	return line
}

func (l *delayLine) send(data []byte) error {
	select {
	case l.packets <- packet{bytes.Clone(data), time.Now().Add(l.delay)}:
		return nil
	case <-l.done:
		return net.ErrClosed
	}
}

type writeDelayedConn struct {
	net.Conn
	line *delayLine
}

func delayWrites(conn net.Conn, delay time.Duration) net.Conn {
	return &writeDelayedConn{conn, newDelayLine(conn, delay)}
}

func (c *writeDelayedConn) Write(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	if err := c.line.send(b); err != nil {
		return 0, err
	}
	return len(b), nil
}

// Close lets what was written arrive first, if the client is still reading.
func (c *writeDelayedConn) Close() error {
	_ = c.SetWriteDeadline(time.Now().Add(c.line.delay + time.Second))
	return c.line.send(nil)
}

// A readDelayedConn reads from a pipe, which gives it working deadlines.
type readDelayedConn struct {
	net.Conn
	delayed net.Conn
}

func delayReads(conn net.Conn, delay time.Duration) net.Conn {
	in, out := net.Pipe()
	line := newDelayLine(in, delay)
	go func() {
		buf := make([]byte, 32<<10)
		for {
			n, err := conn.Read(buf)
			if n > 0 && line.send(buf[:n]) != nil {
				return
			}
			if err != nil {
				_ = line.send(nil)
				return
			}
		}
	}()
	return &readDelayedConn{conn, out}
}

func (c *readDelayedConn) Read(b []byte) (int, error) { return c.delayed.Read(b) }

func (c *readDelayedConn) SetReadDeadline(t time.Time) error { return c.delayed.SetReadDeadline(t) }

func (c *readDelayedConn) SetDeadline(t time.Time) error {
	_ = c.delayed.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}

func (c *readDelayedConn) Close() error {
	c.delayed.Close()
	return c.Conn.Close()
}
