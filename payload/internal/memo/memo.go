// Package memo does the work for each key once.
package memo

import "sync"

// A Map is safe for concurrent use. The zero value is ready to use.
type Map[K comparable, V any] struct{ results sync.Map }

// Do calls fn unless one has been called for key. It returns that call's result, and waits for it if need be.
func (m *Map[K, V]) Do(key K, fn func() (V, error)) (V, error) {
	first, _ := m.results.LoadOrStore(key, sync.OnceValues(fn))
	return first.(func() (V, error))()
}
