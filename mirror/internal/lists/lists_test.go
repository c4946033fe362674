package lists

import (
	"slices"
	"strings"
	"testing"
)

func TestDistinctKeepsTheFirstAndItsArgument(t *testing.T) {
	items := []string{"b", "A", "B", "a", "c"}
	if got := Distinct(items, strings.ToLower); !slices.Equal(got, []string{"b", "A", "c"}) {
		t.Errorf("got %q", got)
	}
	if !slices.Equal(items, []string{"b", "A", "B", "a", "c"}) {
		t.Errorf("the argument became %q", items)
	}
}
