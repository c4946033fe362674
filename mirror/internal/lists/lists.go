// Package lists has the operations on slices that package slices lacks. Only [AppendNew] may change its argument.
package lists

import "slices"

// Filter returns the items that keep accepts.
func Filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// Distinct returns the first item with each key, in order.
func Distinct[T any, K comparable](items []T, key func(T) K) []T {
	seen := map[K]bool{}
	return Filter(items, func(item T) bool {
		k := key(item)
		isNew := !seen[k]
		seen[k] = true
		return isNew
	})
}

// AppendNew appends those of more that list lacks.
func AppendNew[T comparable](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// Index returns the last item with each key.
func Index[T any, K comparable](items []T, key func(T) K) map[K]T {
	index := make(map[K]T, len(items))
	for _, item := range items {
		index[key(item)] = item
	}
	return index
}

// Set returns a map that is true for each item.
func Set[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
