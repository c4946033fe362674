package work

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// MapUntilError is [Map] that cancels the other calls as soon as one fails, and returns that one's error.
func MapUntilError[T, R any](ctx context.Context, items []T, limit int, fn func(context.Context, T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = fn(ctx, item)
			return err
		})
	}
	return results, group.Wait()
}

// TryUntilError is [MapUntilError] for a function with no result.
func TryUntilError[T any](ctx context.Context, items []T, limit int, fn func(context.Context, T) error) error {
	_, err := MapUntilError(ctx, items, limit, func(ctx context.Context, item T) (struct{}, error) { return struct{}{}, fn(ctx, item) })
	return err
}
