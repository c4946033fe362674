package work

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestInOrderWaitsOnlySoLongForALaggard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		arrivals := make(chan int)
		admitted := make(chan int, 10)
		var got []int
		go InOrder(arrivals, time.Second, func(n int) { admitted <- n })
		step := func(pause time.Duration, send []int, want ...int) {
			t.Helper()
			for _, n := range send {
				arrivals <- n
			}
			time.Sleep(pause)
			for synctest.Wait(); len(admitted) > 0; {
				got = append(got, <-admitted)
			}
			if !slices.Equal(got, want) {
				t.Errorf("admitted %v, want %v", got, want)
			}
		}
		step(time.Second/2, []int{2, 1})
		step(0, []int{0, 5, 4}, 0, 1, 2)
		step(2*time.Second, nil, 0, 1, 2, 4, 5)
		step(0, []int{6, 3}, 0, 1, 2, 4, 5, 6, 3)
		close(arrivals)
	})
}

func TestQueueGivesEachItemOnceFromEitherEnd(t *testing.T) {
	q := NewQueue[string]()
	for _, item := range []string{"bb", "a", "dddd", "cc", "eee"} {
		q.Push(item, int64(len(item)))
	}
	q.Close()
	var got []string
	for _, end := range []End{Largest, Smallest, Largest, Smallest} {
		item, _ := q.pop(end)
		got = append(got, item)
	}
	q.Serve(Largest, func(item string) { got = append(got, item) })
	if want := []string{"dddd", "a", "eee", "bb", "cc"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMapKeepsOrderAndMemoWorksOnce(t *testing.T) {
	var memo Memo[int, int]
	var calls atomic.Int64
	errs := []error{nil, errors.New("one"), errors.New("two")}
	got, err := Map([]int{0, 1, 2, 0, 1, 2}, 4, func(n int) (int, error) {
		return memo.Do(n, func() (int, error) {
			calls.Add(1)
			return n * 10, errs[n]
		})
	})
	if !slices.Equal(got, []int{0, 10, 20, 0, 10, 20}) || !errors.Is(err, errs[1]) || calls.Load() != 3 {
		t.Errorf("got %v, %v after %d calls", got, err, calls.Load())
	}
}
