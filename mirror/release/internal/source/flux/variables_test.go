package flux

import (
	"sync"
	"testing"
)

func TestOnlyWhatTheClusterMaySetStaysUnfilled(t *testing.T) {
	const text = "${KNOWN:=d} ${HIDDEN} ${HIDDEN:=d} [${UNSET}] ${UNSET:-d} $${KNOWN} ${KNOWN^^}"
	for want, absent := range map[string][]string{
		"k ${HIDDEN} d [] d ${KNOWN} K":         nil,
		"k ${HIDDEN} d [${UNSET}] d ${KNOWN} K": {"Secret site"},
	} {
		v := variables{known: map[string]string{}, hidden: map[string]bool{}, absent: absent, assumed: &sync.Map{}}
		v.set("KNOWN", "k")
		v.set("HIDDEN", "ENC[AES256_GCM,data:AAAA]")
		if got, err := v.substitute(text); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
		_, hidden := v.assumed.Load("HIDDEN")
		if _, unset := v.assumed.Load("UNSET"); !hidden || unset != (absent != nil) {
			t.Errorf("without %v, the defaults of HIDDEN and UNSET are assumed: %t, %t", absent, hidden, unset)
		}
	}
}
