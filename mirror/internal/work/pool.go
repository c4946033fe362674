package work

import "sync"

// A Pool runs functions in the order that they were given, a bounded number at once. It needs no closing,
// since it has goroutines only while it has work. It is safe for concurrent use.
type Pool struct {
	mu      sync.Mutex
	idle    int
	waiting []func()
}

// NewPool returns a pool that runs at most limit functions at once.
func NewPool(limit int) *Pool { return &Pool{idle: limit} }

// Go queues fn. It never blocks.
func (p *Pool) Go(fn func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == 0 {
		p.waiting = append(p.waiting, fn)
		return
	}
	p.idle--
	go func() {
		for ; fn != nil; fn = p.next() {
			fn()
		}
	}()
}

// next returns the oldest waiting function. If there is none, the caller's goroutine must end.
func (p *Pool) next() (fn func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 {
		p.idle++
		return nil
	}
	fn, p.waiting = p.waiting[0], p.waiting[1:]
	return fn
}
