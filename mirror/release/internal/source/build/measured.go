package build

import (
	"cmp"

	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
)

// measuredFiles refuses the file that takes a build past its memory. Kustomize holds all objects of a build at once,
// and parses a file again for each kustomization that includes it.
type measuredFiles struct {
	*files
	budget yamledit.Budget
}

func (m *measuredFiles) ReadFile(file string) ([]byte, error) {
	data, err := m.files.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if err := m.budget.Spend(cmp.Or(m.name(file), file), data); err != nil {
		m.refused = err
		return nil, err
	}
	return data, nil
}
