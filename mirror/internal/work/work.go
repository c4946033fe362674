// Package work holds the concurrency tools of a copy: bounded loops, a memo, locks by key, a map and a pool.
package work

import (
	"cmp"
	"sync"
	"sync/atomic"
)

// Each calls fn for every item, starting them in order, at most limit at once.
func Each[T any](items []T, limit int, fn func(T)) {
	times(len(items), limit, func(i int) { fn(items[i]) })
}

// Map is Each for a function with a result. Its error is that of the first item that failed.
func Map[T, R any](items []T, limit int, fn func(T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	errs := make([]error, len(items))
	times(len(items), limit, func(i int) { results[i], errs[i] = fn(items[i]) })
	return results, cmp.Or(errs...)
}

// Try is Each for a function that can fail. Its error is that of the first item that failed.
func Try[T any](items []T, limit int, fn func(T) error) error {
	errs := make([]error, len(items))
	times(len(items), limit, func(i int) { errs[i] = fn(items[i]) })
	return cmp.Or(errs...)
}

func times(n, limit int, fn func(int)) {
	var next atomic.Int64
	loop := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			fn(i)
		}
	}
	var others sync.WaitGroup
	for range min(n, limit) - 1 {
		others.Go(loop)
	}
	loop()
	others.Wait()
}

// A Memo does the work for each key once. The zero value is ready to use.
type Memo[K comparable, V any] struct {
	mu      sync.Mutex
	results map[K]*result[V]
}

type result[V any] struct {
	once  sync.Once
	value V
	err   error
}

// Do calls fn unless one has been called for key. It returns that call's result, and waits for it if need be.
func (m *Memo[K, V]) Do(key K, fn func() (V, error)) (V, error) {
	m.mu.Lock()
	r := m.results[key]
	if r == nil {
		if m.results == nil {
			m.results = map[K]*result[V]{}
		}
		r = &result[V]{}
		m.results[key] = r
	}
	m.mu.Unlock()
	r.once.Do(func() { r.value, r.err = fn() })
	return r.value, r.err
}

// Locks has a mutex for each key. The zero value is ready to use.
type Locks[K comparable] struct{ mutexes Memo[K, *sync.Mutex] }

// Lock waits until nobody else holds key.
func (l *Locks[K]) Lock(key K) (unlock func()) {
	mu, _ := l.mutexes.Do(key, func() (*sync.Mutex, error) { return new(sync.Mutex), nil })
	mu.Lock()
	return mu.Unlock
}

// A Table is a map that is safe for concurrent use. The zero value is ready to use.
type Table[K comparable, V any] struct {
	mu     sync.RWMutex
	values map[K]V
}

// Get returns the value of key, if it has one.
func (t *Table[K, V]) Get(key K) (V, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	value, ok := t.values[key]
	return value, ok
}

// Set gives key a value.
func (t *Table[K, V]) Set(key K, value V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.values == nil {
		t.values = map[K]V{}
	}
	t.values[key] = value
}
