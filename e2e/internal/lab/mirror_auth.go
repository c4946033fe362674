package lab

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/distribution/distribution/v3/configuration"
	_ "github.com/distribution/distribution/v3/registry/auth/htpasswd" // registers itself
	_ "github.com/distribution/distribution/v3/registry/auth/token"    // registers itself
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/crypto/bcrypt"
)

const (
	tokenIssuer         = "lab"
	mirrorTokenLifetime = 5 * time.Minute
)

// mirrorAuth sets up what opts.Auth needs, and returns distribution's settings.
func (l *Lab) mirrorAuth(m *Mirror, opts MirrorOptions, scratch string) (configuration.Auth, error) {
	switch opts.Auth {
	case AuthBasic:
		hash, err := bcrypt.GenerateFromPassword([]byte(m.Login.Password), bcrypt.MinCost)
		if err != nil {
			return nil, err
		}
		path := filepath.Join(scratch, "htpasswd")
		err = os.WriteFile(path, fmt.Appendf(nil, "%s:%s\n", m.Login.User, hash), 0o600)
		return configuration.Auth{"htpasswd": {"realm": "lab", "path": path}}, err
	case AuthToken:
		signer, err := l.tokenSigner()
		if err != nil {
			return nil, err
		}
		host := "auth." + notInLabel.ReplaceAllString(opts.Host, "-") + ".lab.test"
		m.Tokens, err = l.Serve(host, tokenServer{signer, m.Login})
		return configuration.Auth{"token": {
			"realm": "https://" + host + tokenPath, "service": opts.Host, "issuer": tokenIssuer, "rootcertbundle": l.CAFile,
		}}, err
	}
	return nil, nil
}

func (l *Lab) tokenSigner() (jose.Signer, error) {
	cert, err := l.ca.issue(tokenIssuer)
	if err != nil {
		return nil, err
	}
	chain := []string{base64.StdEncoding.EncodeToString(cert.Certificate[0])}
	opts := new(jose.SignerOptions).WithType("JWT").WithHeader("x5c", chain)
	return jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: cert.PrivateKey}, opts)
}

// A tokenServer grants its one account whatever it asks for, and others nothing.
type tokenServer struct {
	signer jose.Signer
	login  Login
}

func (s tokenServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	login := requestLogin(r)
	claims := struct {
		jwt.Claims
		Access []scope `json:"access"`
	}{Claims: jwt.Claims{
		Issuer: tokenIssuer, Subject: login.User, Audience: jwt.Audience{r.FormValue("service")},
		Expiry: jwt.NewNumericDate(time.Now().Add(mirrorTokenLifetime)),
	}}
	switch login {
	case s.login:
		claims.Access = requestedScopes(r)
	case Login{}:
	default:
		WriteError(w, http.StatusUnauthorized, "UNAUTHORIZED", "incorrect username or password")
		return
	}
	signed, err := jwt.Signed(s.signer).Claims(claims).Serialize()
	if err != nil {
		WriteError(w, http.StatusInternalServerError, "UNKNOWN", err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(tokenReply{signed, signed, int(mirrorTokenLifetime.Seconds())})
}

// AuthFile returns the content of a Docker or Podman credential file.
func AuthFile(logins map[string]Login) []byte {
	auths := map[string]map[string]string{}
	for host, login := range logins {
		auths[host] = map[string]string{"auth": base64.StdEncoding.EncodeToString([]byte(login.User + ":" + login.Password))}
	}
	return must(json.Marshal(map[string]any{"auths": auths}))
}
