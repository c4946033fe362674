package work

import (
	"container/heap"
	"sync"
)

// An End is the side of a queue that a worker takes from.
type End int

// The ends. Items of one size leave either end in the order that they came.
const (
	Largest End = iota
	Smallest
)

// A Queue holds items by size, without bound. It is safe for concurrent use.
type Queue[T any] struct {
	mu      sync.Mutex
	changed *sync.Cond
	ends    [2]entries[T]
	pushed  int
	waiting int
	closed  bool
}

// NewQueue returns an empty queue.
func NewQueue[T any]() *Queue[T] {
	q := &Queue[T]{}
	q.changed = sync.NewCond(&q.mu)
	return q
}

// Push adds an item. It never blocks.
func (q *Queue[T]) Push(item T, size int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := &slot[T]{item: item, arrival: q.pushed}
	heap.Push(&q.ends[Largest], entry[T]{s, -size})
	heap.Push(&q.ends[Smallest], entry[T]{s, size})
	q.pushed++
	q.waiting++
	q.changed.Signal()
}

// Serve calls fn for one item after another from the given end, until the queue is closed and empty.
func (q *Queue[T]) Serve(end End, fn func(T)) {
	for item, ok := q.pop(end); ok; item, ok = q.pop(end) {
		fn(item)
	}
}

// Close says that nothing more will be pushed.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Broadcast()
}

func (q *Queue[T]) pop(end End) (item T, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.waiting == 0 {
		if q.closed {
			return item, false
		}
		q.changed.Wait()
	}
	q.waiting--
	for {
		if e := heap.Pop(&q.ends[end]).(entry[T]); !e.taken {
			e.taken = true
			return e.item, true
		}
	}
}

// A slot is in both heaps. Taken from one, it stays in the other until it comes to the top.
type slot[T any] struct {
	item    T
	arrival int
	taken   bool
}

type entry[T any] struct {
	*slot[T]
	rank int64
}

type entries[T any] []entry[T]

func (h entries[T]) Len() int      { return len(h) }
func (h entries[T]) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *entries[T]) Push(e any)   { *h = append(*h, e.(entry[T])) }

func (h entries[T]) Less(i, j int) bool {
	if h[i].rank != h[j].rank {
		return h[i].rank < h[j].rank
	}
	return h[i].arrival < h[j].arrival
}

func (h *entries[T]) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
