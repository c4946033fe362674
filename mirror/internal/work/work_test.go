package work

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestPoolKeepsOrderAndItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, began := NewPool(2), time.Now()
		for range 2 { // The second round finds the pool idle.
			var started [5]time.Duration
			for i := range started {
				pool.Go(func() {
					started[i] = time.Since(began) / time.Second
					time.Sleep(time.Second)
				})
			}
			time.Sleep(time.Minute)
			if synctest.Wait(); started != [5]time.Duration{0, 0, 1, 1, 2} {
				t.Errorf("started after %d seconds", started)
			}
			began = time.Now()
		}
	})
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
