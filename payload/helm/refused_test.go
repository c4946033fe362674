package helm

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestRefusedSlotsAreFoundFromTheChartsError(t *testing.T) {
	var slots []*slot
	for i := range 32 {
		name := fmt.Sprint("sub", i)
		slots = append(slots, &slot{path: valuePath{name, "image", "digest"}}, &slot{path: valuePath{name, "image", "sha"}})
	}
	refused := []*slot{slots[11], slots[41]}
	for message, renderings := range map[string]int{
		"image.sha is forbidden, use image.digest":   3,
		"use image.digest and not .Values.image.sha": 5,
		"wrong": 30,
	} {
		count, last := 0, slots
		_, err := withoutRefused(slots, func(some []*slot) (*view, error) {
			count, last = count+1, some
			for _, one := range refused {
				if slices.Contains(some, one) {
					return nil, badInput("top/charts/"+one.path[0]+"/templates/pod.yaml", errors.New(message), "")
				}
			}
			return &view{}, nil
		})
		if err != nil || len(last) != len(slots)-len(refused) || count > renderings {
			t.Errorf("%q: %d slots kept after %d renderings, error %v", message, len(last), count, err)
		}
	}
}
