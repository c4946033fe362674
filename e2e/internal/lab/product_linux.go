package lab

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// A Product is an installed registry program, which the lab runs on loopback and serves as https://mirror.test. Without
// the program, see [Program].
type Product struct {
	*Server
	Inspector
	// CollectGarbage starts the product's own garbage collection, which may go on after it returns.
	CollectGarbage func(args ...string)

	t    testing.TB
	dir  string
	addr string
	// user runs the program, if that is not the test's own user.
	user *syscall.Credential
}

func (l *Lab) newProduct(t testing.TB, dir string) *Product {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	p := &Product{t: t, dir: dir, addr: listener.Addr().String()}
	listener.Close()
	forward := func(login *Login) http.Handler {
		return &httputil.ReverseProxy{ErrorLog: silent, Transport: &http.Transport{}, Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: p.addr})
			r.SetXForwarded()
			if r.Out.Host = r.In.Host; login != nil {
				r.Out.SetBasicAuth(login.User, login.Password)
			}
		}}
	}
	p.Server, p.Inspector = must(l.Serve("mirror.test", forward(nil))), Inspector{forward(&DefaultLogin)}
	return p
}

func (p *Product) write(name, format string, args ...any) string {
	path := filepath.Join(p.dir, name)
	if err := os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o644); err != nil {
		p.t.Fatal(err)
	}
	return path
}

func (p *Product) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = p.dir, []string{"HOME=" + p.dir, "USER=nobody", "PATH=/usr/local/bin:/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.user}
	return cmd
}

func (p *Product) run(program string, args ...string) {
	p.t.Helper()
	if out, err := p.command(program, args...).CombinedOutput(); err != nil {
		p.t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
}

// serve starts the program, and returns once it answers. It ends with the test, or when stop is called.
func (p *Product) serve(program string, args ...string) (stop func()) {
	p.t.Helper()
	log := must(os.CreateTemp(p.dir, "log"))
	defer log.Close()
	cmd := p.command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	p.t.Cleanup(stop)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if resp, err := client.Get("http://" + p.addr + "/v2/"); err == nil {
			resp.Body.Close()
			return stop
		}
	}
	p.t.Fatalf("%s never answered:\n%s", program, must(os.ReadFile(log.Name())))
	return nil
}

// Distribution2 starts distribution 2.8 with its storage in the given folder. CollectGarbage takes garbage-collect's flags.
func (l *Lab) Distribution2(t testing.TB, storage string) *Product {
	t.Helper()
	program, p := Program(t, "docker-registry"), l.newProduct(t, t.TempDir())
	config := p.write("config.yml", `{version: 0.1, log: {level: error, accesslog: {disabled: true}}, http: {addr: %q},
		storage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}}`, p.addr, storage)
	p.serve(program, "serve", config)
	p.CollectGarbage = func(flags ...string) { p.run(program, append([]string{"garbage-collect", config}, flags...)...) }
	return p
}

// Zot starts zot. Its garbage collection pauses for up to 30 s between repositories, which it takes in order of their names.
func (l *Lab) Zot(t testing.TB) *Product {
	t.Helper()
	program, p := Program(t, "zot"), l.newProduct(t, t.TempDir())
	start := func(gc string) (stop func()) {
		host, port, _ := net.SplitHostPort(p.addr)
		return p.serve(program, "serve", p.write("config.json", `{"storage": {"rootDirectory": %q, %s},
			"http": {"address": %q, "port": %q}, "log": {"level": "error"}}`, filepath.Join(p.dir, "storage"), gc, host, port))
	}
	stop := start(`"gc": false`)
	p.CollectGarbage = func(...string) {
		stop()
		start(`"gc": true, "gcDelay": "1ms", "gcInterval": "1h", "retention": {"delay": "1ms"}`)
	}
	return p
}

// Gitea starts Gitea with the account [DefaultLogin], whose name must begin each repository's path.
func (l *Lab) Gitea(t testing.TB) *Product {
	t.Helper()
	installed := Program(t, "gitea")
	Root(t)
	// Gitea refuses to run as root, and the user nobody may not be able to reach the test's folder or the program.
	const nobody = 65534
	dir := must(os.MkdirTemp("", "gitea"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	program := filepath.Join(dir, "gitea")
	if err := errors.Join(os.Chown(dir, nobody, nobody), os.WriteFile(program, must(os.ReadFile(installed)), 0o755)); err != nil {
		t.Fatal(err)
	}
	p := l.newProduct(t, dir)
	p.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	host, port, _ := net.SplitHostPort(p.addr)
	config := p.write("app.ini", giteaConfig, dir, host, port)
	if err := os.Chown(config, nobody, nobody); err != nil {
		t.Fatal(err)
	}
	p.run(program, "migrate", "-c", config)
	p.run(program, "admin", "user", "create", "-c", config, "--admin", "--must-change-password=false",
		"--username", DefaultLogin.User, "--password", DefaultLogin.Password, "--email", "robot@mirror.test")
	p.serve(program, "web", "-c", config)
	p.CollectGarbage = func(...string) {
		time.Sleep(2 * time.Second) // Gitea compares ages in whole seconds.
		cleanUp := httptest.NewRequest(http.MethodPost, "http://mirror.test/api/v1/admin/cron/cleanup_packages", nil)
		if _, err := p.do(cleanUp, io.Discard); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

const giteaConfig = `RUN_USER = nobody
WORK_PATH = %s
[server]
HTTP_ADDR = %s
HTTP_PORT = %s
ROOT_URL = https://mirror.test/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[log]
LEVEL = Error
[cron.update_checker]
ENABLED = false
[cron.cleanup_packages]
RUN_AT_START = false
OLDER_THAN = 1s
`
