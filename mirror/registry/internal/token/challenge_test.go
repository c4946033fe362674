package token

import (
	"net/http"
	"testing"
)

func TestParseChallenge(t *testing.T) {
	for header, want := range map[string]Challenge{
		`Bearer realm="https://a.test/token",service="r.test",scope="repository:a/b:pull,push",error="invalid_token"`: {
			Scheme: Bearer, Realm: "https://a.test/token", Service: "r.test", Scope: "repository:a/b:pull,push", Error: "invalid_token",
		},
		`Basic realm="x", BEARER Realm = https://a.test/t, service="say \"hi\""`: {Scheme: Bearer, Realm: "https://a.test/t", Service: `say "hi"`},
		`Basic realm="Bearer realm=x"`:                                           {Scheme: Basic},
		`Basic`:                                                                  {Scheme: Basic},
		`Bearer service="no realm"`:                                              {},
		`Negotiate`:                                                              {},
		``:                                                                       {},
	} {
		if got := ParseChallenge(http.Header{"Www-Authenticate": {header}}); got != want {
			t.Errorf("%s gave %+v", header, got)
		}
	}
}
