package e2e

import (
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func TestAMistakeInASignatureRuleIsNamed(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	user := cli.New(t, l)
	l.Upstream.Seed("quay.io/shop/web:1")
	user.Write("root.json", newSigstore(t).trustedRoot())
	user.Write("policy.yaml", "trustedRoot: root.json\nsignatures:\n- images: ['regexp=^quay.io/(shop']\n  identities: [{subject: a, issuer: b}]\n- {images: ['*'], none: true}\n")
	if got := user.Want(2, "lock", "--image", "quay.io/shop/web:1", "-c", "policy.yaml"); !strings.Contains(got.Stderr, "policy.yaml:3") {
		t.Errorf("the rule is not named:\n%s", got)
	}

	user.Write("policy.yaml", "trustedRoot: root.json\nsignatures:\n- images: [quay.io/shpo]\n  identities: [{subject: a, issuer: b}]\n- {images: ['*'], none: true}\n")
	if got := user.Want(0, "lock", "--image", "quay.io/shop/web:1", "-c", "policy.yaml"); !strings.Contains(got.Stderr, "no image is checked for a signature by a (b)") {
		t.Errorf("a misspelt pattern switches the check off with no warning:\n%s", got)
	}
}
