package work

import (
	"maps"
	"slices"
	"time"
)

// InOrder passes the numbers 0, 1, 2 and so on to admit in that order, however they arrive, and returns
// when arrivals is closed. A number that holds up later ones for longer than patience loses its turn,
// and is passed on when it comes.
func InOrder(arrivals <-chan int, patience time.Duration, admit func(int)) {
	next := 0
	early := map[int]bool{}
	flush := func() {
		for _, n := range slices.Sorted(maps.Keys(early)) {
			admit(n)
			next = n + 1
		}
		clear(early)
	}
	var overdue <-chan time.Time
	for {
		select {
		case <-overdue:
			flush()
		case n, open := <-arrivals:
			if !open {
				flush()
				return
			}
			if n < next {
				admit(n)
				continue
			}
			for early[n] = true; early[next]; next++ {
				delete(early, next)
				admit(next)
				overdue = nil
			}
		}
		if len(early) == 0 {
			overdue = nil
		} else if overdue == nil {
			overdue = time.After(patience)
		}
	}
}
