package outdir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/payload"
)

var twoFiles = []payload.Document{{Path: "lock.json", Data: []byte("1")}, {Path: "manifests/app/pod.yaml", Data: []byte("2")}}

func replaceSync(t *testing.T, with func(*os.File) error) {
	original := disk.Sync
	t.Cleanup(func() { disk.Sync = original })
	disk.Sync = with
}

func TestStageSyncsTheFilesAndCommitTheirFolders(t *testing.T) {
	d := Dir(t.TempDir())
	var mu sync.Mutex
	var synced []string
	replaceSync(t, func(f *os.File) error {
		mu.Lock()
		defer mu.Unlock()
		synced = append(synced, filepath.Clean(f.Name()))
		return f.Sync()
	})
	wantSynced := func(err error, names ...string) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			if !slices.Contains(synced, d.Join(name)) {
				t.Errorf("%s was not synced, only %v", name, synced)
			}
		}
		synced = nil
	}
	staged, err := d.Stage(twoFiles)
	wantSynced(err, stagedName(0), stagedName(1), stagingDir)
	defer staged.Close()
	wantSynced(staged.Commit(), "manifests/app", "manifests", ".", stagingDir+"/files.json.new", stateDir)
}

// A network file system, or a thinly provisioned disk, reports that it is full only when a file is synced.
func TestStageFailsIfAFileCannotBeSynced(t *testing.T) {
	replaceSync(t, func(*os.File) error { return syscall.ENOSPC })
	if _, err := Dir(t.TempDir()).Stage(twoFiles); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
}

func TestFoldersThatCannotBeSyncedAreNoError(t *testing.T) {
	replaceSync(t, func(f *os.File) error {
		if info, err := f.Stat(); err != nil || !info.IsDir() {
			return err
		}
		return syscall.EINVAL
	})
	staged, err := Dir(t.TempDir()).Stage(twoFiles)
	if err != nil {
		t.Fatal(err)
	}
	defer staged.Close()
	if err := staged.Commit(); err != nil {
		t.Error(err)
	}
}
