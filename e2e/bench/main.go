// Command bench times relmirror beside the installed peers, from a fake upstream
// over a shaped link to a real registry, and prints Markdown tables. Run it with
// `make bench` on a quiet Linux machine. It exits 1 if relmirror fails, leaves
// the mirror incomplete or misses a target.
//
// A workload is a file that returns rows, and an entry in the table below. A row
// names its link, the tools that run on it, a check of their work and its targets.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// A workload seeds a new lab's upstream and returns the rows to run, in order.
type workload struct {
	name string
	rows func(*lab.Lab, *options) []row
}

var workloads = []workload{
	{"wan", wanRows},
	{"one-repo", oneRepoRows},
	{"payload", payloadRows},
	{"capped", cappedRows},
	{"big", bigRows},
	{"lan", lanRows},
	{"default", defaultRows},
	{"signed", signedRows},
	{"full-size", fullSizeRows},
	{"far", farRows},
	{"slow-mirror", slowMirrorRows},
	{"scale", scaleRows},
	{"shards", shardRows},
	{"pack", packRows},
	{"pack-5gb", packHugeRows},
}

type options struct {
	workloads, tools []string
	// size and count scale the layers and the number of images.
	size, count float64
	dir         string
	patient     bool
	verbose     bool
	extra       []string
	// programs has the path of each chosen tool that is installed.
	programs map[string]string
}

// bytes scales a size given in megabytes.
func (o *options) bytes(megabytes float64) int64 { return max(1, int64(megabytes*mb*o.size)) }

// images scales a number of images.
func (o *options) images(n int) int { return max(1, int(float64(n)*o.count)) }

const mb = 1e6

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parseFlags())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() *options {
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	o := &options{workloads: names, tools: []string{"relmirror", "oc", "regsync", "crane"}}
	listFlag(&o.workloads, "workloads", names)
	listFlag(&o.tools, "tools", append(slices.Clone(o.tools), "skopeo"))
	flag.Float64Var(&o.size, "size", 1, "scale every layer, for a quick look; the targets are set for 1")
	flag.Float64Var(&o.count, "count", 1, "scale the number of images likewise")
	flag.StringVar(&o.dir, "dir", "/dev/shm", "a tmpfs `directory` with 5 GB free, for the mirrors")
	flag.BoolVar(&o.patient, "patient", false, "let a peer finish even when another was faster")
	flag.BoolVar(&o.verbose, "v", false, "show the tools' output")
	extra := flag.String("args", "", "more `flags` for relmirror")
	flag.Parse()
	o.extra = strings.Fields(*extra)
	return o
}

func listFlag(list *[]string, name string, known []string) {
	usage := fmt.Sprintf("comma-separated `list` from %s (default %s)", strings.Join(known, ","), strings.Join(*list, ","))
	flag.Func(name, usage, func(value string) error {
		*list = strings.Split(value, ",")
		for _, item := range *list {
			if !slices.Contains(known, item) {
				return fmt.Errorf("%q is unknown", item)
			}
		}
		return nil
	})
}

func run(ctx context.Context, o *options) error {
	if err := o.findPrograms(); err != nil {
		return err
	}
	if err := printSetUp(ctx, o); err != nil {
		return err
	}
	var outcomes []*outcome
	var err error
	for _, w := range workloads {
		if slices.Contains(o.workloads, w.name) && err == nil {
			var more []*outcome
			more, err = runWorkload(ctx, w, o)
			outcomes = append(outcomes, more...)
		}
	}
	printMeasurements(os.Stdout, outcomes)
	return errors.Join(err, printTargets(os.Stdout, outcomes))
}

func (o *options) findPrograms() error {
	o.programs = map[string]string{}
	for _, name := range o.tools {
		if name == "relmirror" {
			path, err := cli.Binary()
			if err != nil {
				return err
			}
			o.programs[name] = path
		} else if path, err := exec.LookPath(name); err == nil {
			o.programs[name] = path
		} else {
			fmt.Printf("%s is not installed, so the targets leave it out; run .ci/install-tools.\n\n", name)
		}
	}
	return nil
}
