package lab

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"
)

// patience turns a hang into a failure. It is no measure of speed.
const patience = 3 * time.Minute

// A Cluster is a control plane with a scheduler and the controllers of workloads. It has no node until
// [Cluster.Boot].
type Cluster struct {
	*ControlPlane

	machine *Machine
	daemons []*daemon
}

// Cluster starts a cluster that ends with the test.
func (m *Machine) Cluster(t testing.TB) *Cluster {
	t.Helper()
	if !Isolated() {
		t.Fatal("a node would change this machine: use Isolate")
	}
	c := &Cluster{ControlPlane: m.ControlPlane(t), machine: m}
	common := []string{"--kubeconfig", c.Kubeconfig, "--leader-elect=false", "--secure-port=0"}
	c.daemons = []*daemon{
		startService(t, nil, "kube-scheduler", common...),
		startService(t, nil, "kube-controller-manager", append(common, "--flex-volume-plugin-dir", c.dir,
			"--controllers", "deployment,replicaset,daemonset,job,cronjob,garbagecollector,nodelifecycle")...),
	}
	return c
}

// startService starts an installed program as a daemon with env as its environment, and shows the end of its
// log if the test fails.
func startService(t testing.TB, env []string, name string, args ...string) *daemon {
	t.Helper()
	var d *daemon
	// Registered first, this runs after the daemon has stopped writing.
	t.Cleanup(func() {
		if t.Failed() && d != nil {
			lines := strings.SplitAfter(d.log.String(), "\n")
			t.Logf("the end of %s's log:\n%s", name, strings.Join(lines[max(0, len(lines)-15):], ""))
		}
	})
	d = startDaemon(t, Program(t, "env"), slices.Concat(env, []string{Program(t, name)}, args)...)
	d.name = name
	return d
}

// Await runs kubectl until it succeeds and done accepts its output, which it returns.
func (c *Cluster) Await(t testing.TB, done func(output string) bool, args ...string) string {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(300 * time.Millisecond) {
		out, err := c.Kubectl(context.Background(), "", args...)
		if err == nil && done(out) {
			return out
		}
		for _, d := range c.daemons {
			d.mustRun(t)
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting on kubectl %q: %v\n%s", args, err, out)
		}
	}
}

// describe logs what explains a pod that does not run.
func (c *Cluster) describe(t testing.TB) {
	t.Helper()
	for _, args := range [][]string{
		{"get", "nodes,pods"},
		{"get", "events", "--field-selector", "type=Warning"},
		{"logs", "--selector", "!none", "--all-containers", "--prefix", "--ignore-errors"},
	} {
		out, err := c.Kubectl(context.Background(), "", args...)
		t.Logf("kubectl %q: %v\n%s", args, err, out)
	}
}
