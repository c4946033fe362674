package server

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/crypto/bcrypt"

	"github.com/relmirror/relmirror/payload"
)

// Users are the accounts of an htpasswd file.
type Users struct {
	hashes map[string][]byte
	// dummyHash is checked for an unknown name, so that the time taken does not tell which names exist.
	dummyHash []byte

	// bcrypt is slow on purpose, and a pull makes many requests: a password that was right is remembered
	// as a keyed hash. One check runs at a time, so that guesses cannot take every core.
	secret   []byte
	accepted sync.Map
	checking sync.Mutex
}

// ParseUsers reads an htpasswd file whose passwords are hashed with bcrypt.
func ParseUsers(data []byte) (*Users, error) {
	data, err := payload.CheckedText(data)
	if err != nil {
		return nil, err
	}
	users := &Users{hashes: map[string][]byte{}, secret: []byte(rand.Text())}
	for i, line := range strings.Split(string(data), "\n") {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		name, hash, _ := strings.Cut(line, ":")
		if _, err := bcrypt.Cost([]byte(hash)); err != nil || name == "" {
			return nil, fmt.Errorf("line %d is not NAME:HASH with a bcrypt hash, as `htpasswd -B` writes it", i+1)
		}
		users.hashes[name], users.dummyHash = []byte(hash), []byte(hash)
	}
	if len(users.hashes) == 0 {
		return nil, errors.New("it names no user")
	}
	return users, nil
}

func (u *Users) authenticate(name, password string) bool {
	mac := hmac.New(sha256.New, u.secret)
	fmt.Fprintf(mac, "%s:%s", name, password)
	key := string(mac.Sum(nil))
	if _, ok := u.accepted.Load(key); ok {
		return true
	}
	u.checking.Lock()
	defer u.checking.Unlock()
	if _, ok := u.accepted.Load(key); ok {
		return true
	}
	hash, known := u.hashes[name]
	if !known {
		hash = u.dummyHash
	}
	if bcrypt.CompareHashAndPassword(hash, []byte(password)) != nil || !known {
		return false
	}
	u.accepted.Store(key, true)
	return true
}

func (u *Users) requireLogin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, password, given := r.BasicAuth(); given && u.authenticate(name, password) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Www-Authenticate", `Basic realm="relmirror"`)
		w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintln(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`)
	})
}
