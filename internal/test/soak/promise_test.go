//go:build unix

package soak

import (
	"bytes"
	"fmt"

	"mcpgate/internal/identity"
)

// The promises, as a failure names them.
const (
	atMostOnce      = "no write runs twice"
	writesRecorded  = "no write without a record"
	approvalsOnce   = "an approval is needed, and is spent once"
	tenantsApart    = "nothing crosses tenants"
	blameStaysPut   = "one tenant cannot take a server from another"
	secretsStayPut  = "secrets stay put"
	truthfulAnswers = "answers and records tell the truth"
	answersOnce     = "only the caller who was asked answers, and once"
	tasksOwned      = "a task opens for its caller, on any instance, and ends once"
	marksHold       = "a marked caller's write to an untrusted destination needs approval"
	fencesHold      = "an uncertain write fences its run, and no other does"
	tokensRotate    = "a token works until it is ended, and a refresh has one successor"
	endsHold        = "a revocation holds everywhere within 5 s"
	nothingPanics   = "nothing panics"
	nothingLeaks    = "memory and goroutines stay flat"
)

// broke fails the test. It shows only a promise's first few breaches.
func (s *soak) broke(promise, format string, args ...any) {
	name := "BROKEN: " + promise
	if s.tally.add(name); s.tally.get(name) <= 3 {
		s.t.Errorf("%s: %s", name, fmt.Sprintf(format, args...))
	}
}

// jwtStart is how the header of every token here begins, the issuer's and the gateway's.
const jwtStart = "eyJhbGciOi"

var (
	callersSecrets = []string{adminToken, plantedKey, identity.TicketPrefix, jwtStart}
	secrets        = append([]string{plantedCredential, plantedPassword}, callersSecrets...)
)

func (s *soak) findSecrets(place string, text []byte, secrets ...string) {
	for _, secret := range secrets {
		if at := bytes.Index(text, []byte(secret)); at >= 0 {
			s.broke(secretsStayPut, "%s holds %q", place, text[max(0, at-200):at+len(secret)])
		}
	}
}

// flat allows for a health check in progress, and for what is bounded and made at its first use: metrics' series, schemas and pages.
func flat(before, after gauge) bool {
	return after.Goroutines <= before.Goroutines+4 && after.HeapBytes <= before.HeapBytes+3<<20
}

func (s *soak) checkFlat(before, after gauge) {
	s.t.Logf("the survivor went from %+v to %+v", before, after)
	if !flat(before, after) && !s.t.Failed() { // A failed soak does not wait for its instances to rest.
		s.broke(nothingLeaks, "from %+v to %+v", before, after)
	}
}
