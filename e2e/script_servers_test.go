package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func scriptUpstream(ts *testscript.TestScript, neg bool, args []string) {
	wantUsage(ts, len(args) > 0, "upstream VERB ARG...")
	upstream, verb, args := worldOf(ts).Upstream, args[0], args[1:]
	switch verb {
	case "seed", "move":
		wantUsage(ts, !neg, "upstream seed|move [-platforms LIST] [-list FILE] REF...")
		seedUpstream(ts, verb, args)
	case "remove":
		wantUsage(ts, !neg && len(args) == 1, "upstream remove REF")
		if !upstream.Remove(args[0]) {
			ts.Fatalf("upstream has no %s", args[0])
		}
	case "deny":
		wantUsage(ts, !neg && len(args) == 1, "upstream deny REPOSITORY")
		upstream.Deny(args[0])
	case "login":
		wantUsage(ts, !neg && len(args) == 3, "upstream login HOST USER PASSWORD")
		upstream.RequireLogin(args[0], lab.Login{User: args[1], Password: args[2]})
	default:
		scriptServer{ts, upstream.Server, upstream.Inspector}.run(neg, verb, args)
	}
}

func seedUpstream(ts *testscript.TestScript, verb string, args []string) {
	flags := flag.NewFlagSet(verb, flag.ContinueOnError)
	platformList, listFile := flags.String("platforms", "", ""), flags.String("list", "", "")
	ts.Check(flags.Parse(args))
	platforms := strings.Fields(strings.ReplaceAll(*platformList, ",", " "))
	refs := flags.Args()
	if *listFile != "" {
		refs = append(refs, strings.Fields(ts.ReadFile(*listFile))...)
	}
	wantUsage(ts, len(refs) > 0, "upstream seed|move [-platforms LIST] [-list FILE] REF...")

	upstream := worldOf(ts).Upstream
	for _, ref := range refs {
		if _, err := reference.ParseNormalizedNamed(ref); err != nil || strings.Contains(ref, "@") {
			ts.Fatalf("cannot %s %s: want a valid reference without a digest", verb, ref)
		}
		if verb == "move" {
			previous, err := upstream.Manifest(ref)
			ts.Check(err)
			upstream.Put(ref, lab.Sample("after "+previous.Digest.String(), platforms...))
		} else {
			upstream.Seed(ref, platforms...)
		}
		ts.Setenv("DIGEST", upstream.Digest(ref).String())
	}
}

func scriptMirror(ts *testscript.TestScript, neg bool, args []string) {
	wantUsage(ts, len(args) > 0, "mirror VERB ARG...")
	w, verb, args := worldOf(ts), args[0], args[1:]
	server := scriptServer{ts, w.mirror.Server, w.mirror.Inspector}
	switch verb {
	case "start":
		wantUsage(ts, !neg, "mirror start [FLAGS]")
		ts.Check(w.startMirror(parseMirrorOptions(ts, args), ts.Setenv))
	case "use":
		wantUsage(ts, !neg && len(args) == 1 && w.mirrors[args[0]] != nil, "mirror use HOST, of one that was started")
		w.useMirror(args[0], ts.Setenv)
	case "put":
		wantUsage(ts, !neg && len(args) == 1, "mirror put REF")
		image := lab.Sample("put by another tool as " + args[0])
		ts.Check(w.mirror.Put(args[0], image))
		ts.Setenv("DIGEST", image.Digest.String())
	case "remove":
		wantUsage(ts, !neg && len(args) == 1, "mirror remove REF")
		ts.Check(w.mirror.Remove(args[0]))
	case "matches":
		wantUsage(ts, len(args) == 2, "[!] mirror matches REF SOURCE")
		source, err := w.Upstream.Manifest(args[1])
		ts.Check(err)
		server.hasDigest(neg, args[0], source.Digest.String())
	case "damage", "lose":
		wantUsage(ts, !neg && len(args) == 1, "mirror damage|lose REF")
		ts.Check(harmTopLayer(w.mirror, args[0], verb == "lose"))
	case "gc":
		wantUsage(ts, !neg && len(args) == 0, "mirror gc")
		ts.Check(w.mirror.CollectGarbage(w.t.Context()))
	default:
		server.run(neg, verb, args)
	}
}

func parseMirrorOptions(ts *testscript.TestScript, args []string) lab.MirrorOptions {
	var opts lab.MirrorOptions
	flags := flag.NewFlagSet("mirror start", flag.ContinueOnError)
	flags.StringVar(&opts.Host, "host", "", "")
	flags.BoolVar(&opts.Plain, "plain", false, "")
	flags.BoolVar(&opts.NoDelete, "no-delete", false, "")
	auth := flags.String("auth", "none", "")
	ts.Check(flags.Parse(args))
	opts.Auth = map[string]lab.Auth{"none": lab.AuthNone, "basic": lab.AuthBasic, "token": lab.AuthToken}[*auth]
	wantUsage(ts, opts.Auth != 0 && flags.NArg() == 0, "mirror start [-host HOST] [-plain] [-auth basic|token] [-no-delete]")
	return opts
}

func (w *world) startMirror(opts lab.MirrorOptions, setenv func(key, value string)) error {
	m, err := w.StartMirror(opts)
	if err != nil {
		return err
	}
	w.mirrors[m.Host] = m
	w.useMirror(m.Host, setenv)
	return nil
}

func (w *world) useMirror(host string, setenv func(key, value string)) {
	w.mirror = w.mirrors[host]
	setenv("MIRROR", host)
	setenv("MIRROR_ADDR", w.mirror.Addr)
	setenv("MIRROR_USER", w.mirror.Login.User)
	setenv("MIRROR_PASSWORD", w.mirror.Login.Password)
}

func harmTopLayer(m *lab.Mirror, ref string, remove bool) error {
	repository, layer, err := m.TopLayer(ref)
	if err != nil {
		return err
	}
	if remove {
		return m.Remove(repository + "@" + layer.String())
	}
	content, err := os.ReadFile(m.BlobFile(layer))
	if err != nil {
		return err
	}
	content[len(content)/2] ^= 1
	return os.WriteFile(m.BlobFile(layer), content, 0o644)
}

// A scriptServer runs the verbs that upstream and mirror have in common.
type scriptServer struct {
	ts *testscript.TestScript
	*lab.Server
	lab.Inspector
}

func (s scriptServer) run(neg bool, verb string, args []string) {
	plain := func(arguments int) bool { return !neg && len(args) == arguments }
	switch {
	case verb == "has" && len(args) == 1:
		s.has(neg, args[0])
	case verb == "has" && len(args) == 2:
		s.hasDigest(neg, args[0], args[1])
	case verb == "digest" && plain(2):
		m, err := s.Manifest(args[0])
		s.ts.Check(err)
		s.ts.Setenv(args[1], m.Digest.String())
	case verb == "tags" && plain(1):
		tags, err := s.Tags(args[0])
		s.ts.Check(err)
		stdout := s.ts.Stdout()
		for _, tag := range tags {
			fmt.Fprintln(stdout, tag)
		}
	case verb == "stop" && plain(0):
		s.Stop()
	case verb == "resume" && plain(0):
		s.Resume()
	case verb == "reset" && plain(0):
		s.ResetLog()
	case verb == "requests" && len(args) > 0:
		s.count(neg, args[0], len(s.filterLog(args[1:])))
	case verb == "writes" && len(args) == 1:
		s.count(neg, args[0], len(s.Log().Writes()))
	case verb == "connections" && len(args) == 1:
		s.count(neg, args[0], s.Connections())
	default:
		s.ts.Fatalf("unknown verb or wrong arguments; go doc ./e2e lists them")
	}
}

func (s scriptServer) has(neg bool, ref string) {
	if !neg {
		_, err := s.Whole(ref)
		s.ts.Check(err)
	} else if m, err := s.Manifest(ref); !errors.Is(err, lab.ErrNotFound) {
		s.ts.Check(err)
		s.ts.Fatalf("%s is there, with digest %s", ref, m.Digest)
	}
}

// hasDigest, negated, wants ref whole under another digest.
func (s scriptServer) hasDigest(neg bool, ref, want string) {
	got, err := s.Whole(ref)
	s.ts.Check(err)
	if (got.String() == want) == neg {
		s.ts.Fatalf("%s has digest %s, compared with %s", ref, got, want)
	}
}

// filterLog refuses a word that it does not know, which would match nothing.
func (s scriptServer) filterLog(words []string) lab.Log {
	log := s.Log()
	for _, word := range words {
		switch word {
		case "GET", "HEAD", "POST", "PATCH", "PUT", "DELETE":
			log = log.Method(word)
		case "ping", "token", "manifest", "blob", "cdn", "upload", "mount", "tags", "referrers", "catalog":
			log = log.Kind(lab.Kind(word))
		default:
			s.ts.Fatalf("%q is neither a method nor a kind of request", word)
		}
	}
	return log
}

func (s scriptServer) count(neg bool, number string, got int) {
	want, err := strconv.Atoi(number)
	s.ts.Check(err)
	if (got == want) == neg {
		s.ts.Fatalf("counted %d; the log is:\n%s", got, s.Log())
	}
}
