//go:build unix

package soak

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/identity"
	"mcpgate/internal/test/gatetest"
)

// bound is the promise's, and not the code's own figure. Every cache has lapsed after it, and every marker is overdue.
const bound = 5 * time.Second

const (
	// No other turn is of these people, or of the owner's agent, since all that they hold is ended.
	suspended, signedOut, owner = "cask-5", "bolt-5", "cask-6"
	owned                       = "cask-4"

	afterPause       = "writes refused after a pause, for "
	servedAfterPause = "writes served by an instance that had paused"
)

// An ending makes a client that works, and returns the step that takes that away. Both may meet a fault.
type ending struct {
	name, promise string
	refusal       string // the outcome that it leads to
	begin         func(t *turn) (client gatetest.Client, end func() error, _ error)
}

const turnedAway = "HTTP 401"

var endings = []ending{
	{"a revoked key", endsHold, turnedAway, (*turn).revokeKey},
	{"a client that signed out", endsHold, turnedAway, (*turn).revokeToken},
	{"a refresh token that was used twice", endsHold, turnedAway, (*turn).reuseRefreshToken},
	{"an operator's sign-out", endsHold, turnedAway, (*turn).signOut},
	{"a suspension", endsHold, "suspended", func(t *turn) (gatetest.Client, func() error, error) { return t.suspend(suspended) }},
	{"an owner's suspension", endsHold, "suspended", (*turn).suspendOwner},
	{"a fence", fencesHold, "run_fenced", (*turn).fence},
}

var ofPauses = func() []string {
	names := []string{servedAfterPause}
	for _, e := range endings {
		names = append(names, afterPause+e.name)
	}
	return names
}()

// pause has the sleeper learn of clients that work, ends each of them elsewhere, and lets the bound pass. Then no instance may
// send their writes, and least of all the sleeper, which was frozen meanwhile and remembers them as they were.
func (t *turn) pause() {
	s, sleeper := t.soak, t.soak.cluster.sleeper
	s.pauses++
	sleeper.tell(startFaults)
	turns, clients, ends := make([]*turn, len(endings)), make([]gatetest.Client, len(endings)), make([]func() error, len(endings))
	each := func(do func(i int, t *turn)) {
		var all sync.WaitGroup
		for i, t := range turns {
			all.Go(func() { do(i, t) })
		}
		all.Wait()
	}
	for i := range turns {
		turns[i] = s.newTurn(t.random)
		turns[i].ctx, turns[i].number = t.ctx, int(s.numbers.Add(1))
		turns[i].server = s.private[tenantOf(turns[i].agent)] // Few acts befall it, so its breaker hides nothing.
	}
	each(func(i int, t *turn) {
		t.retry(func() (err error) {
			clients[i], ends[i], err = endings[i].begin(t)
			return err
		})
	})
	each(func(i int, t *turn) { // Not before, since a change through the sleeper makes it forget.
		if ends[i] != nil {
			t.writeThrough(sleeper, clients[i], ".before", "")
			t.writeThrough(s.cluster.pick(t.number), clients[i], ".beside", "")
		}
	})

	time.Sleep(20 * time.Millisecond) // A write that it was frozen in would keep SQLite locked for the whole pause.
	_ = sleeper.cmd.Process.Signal(syscall.SIGSTOP)
	each(func(i int, t *turn) {
		if ends[i] != nil && !t.retry(ends[i]) {
			ends[i] = nil
		}
	})
	goesOn := t.sleep(bound)
	_ = sleeper.cmd.Process.Signal(syscall.SIGCONT)
	if !goesOn {
		return
	}

	each(func(i int, t *turn) {
		if e := endings[i]; ends[i] != nil {
			t.retry(func() error {
				if t.writeThrough(sleeper, clients[i], ".after", e.promise) != e.refusal {
					return errFault
				}
				s.tally.add(afterPause + e.name)
				return nil
			})
			t.writeThrough(s.cluster.pick(t.number), clients[i], ".after.beside", e.promise)
		}
	})
	t.server = s.private[tenantOf(t.agent)]
	t.retry(func() error {
		if t.put(sleeper, t.client(t.agent, sleeper), t.arguments(t.nonce())).Outcome() != "ok" {
			return errFault
		}
		s.tally.add(servedAfterPause)
		return nil
	})
}

var errFault = errors.New("a fault came between")

// retry repeats a step a few times, and reports whether it worked.
func (t *turn) retry(step func() error) bool {
	for try := 0; try < 8 && t.sleep(time.Duration(try)*storeOutage/4); try++ {
		if t.attempt++; step() == nil {
			return true
		}
	}
	return false
}

// writeThrough returns the outcome of a write, which must not run if a promise bars it.
func (t *turn) writeThrough(p *process, client gatetest.Client, step, barredBy string) string {
	a := t.arguments(t.nonce() + step)
	t.soak.books.enter(a.Nonce, func(e *entry) { e.barredBy = barredBy })
	client.Base = p.url
	reply := t.call(client, "put", a)
	if reply.Status == http.StatusUnauthorized {
		return turnedAway
	}
	return reply.Outcome()
}

func (t *turn) with(credential string) gatetest.Client {
	client := t.anywhere(t.agent)
	client.Key = credential
	return client
}

func (t *turn) root() *api.Client { return t.soak.root(t.random.IntN(instances)) }

func (t *turn) revokeKey() (gatetest.Client, func() error, error) {
	t.agent = tenantOf(t.agent) + "-2"
	key, err := api.CreateKey(t.ctx, t.root(), admin.CreateKeyInput{Agent: t.agent})
	if err != nil {
		return gatetest.Client{}, nil, err
	}
	return t.with(key.Secret), func() error {
		_, err := api.RevokeKey(t.ctx, t.root(), admin.Ref{ID: key.Key.ID})
		return err
	}, nil
}

// withGrant signs a person in. end is given their tokens.
func (t *turn) withGrant(person string, end func(gatetest.OAuthReply) error) (gatetest.Client, func() error, error) {
	t.agent, t.server = person, t.soak.private[tenantOf(person)]
	tokens, err := t.signIn()
	if err != nil {
		return gatetest.Client{}, nil, err
	}
	return t.with(tokens.AccessToken), func() error { return end(tokens) }, nil
}

func (t *turn) revokeToken() (gatetest.Client, func() error, error) {
	return t.withGrant(personOf(tenantOf(t.agent)), func(tokens gatetest.OAuthReply) error {
		token := []string{tokens.AccessToken, tokens.RefreshToken}[t.random.IntN(2)]
		if t.post(t.random.IntN(instances), identity.RevokePath, url.Values{"token": {token}}).Status != http.StatusOK {
			return errFault
		}
		return nil
	})
}

// reuseRefreshToken refreshes twice, which leaves the first refresh token no grace, and then uses that.
func (t *turn) reuseRefreshToken() (gatetest.Client, func() error, error) {
	t.agent = personOf(tenantOf(t.agent))
	first, err := t.signIn()
	if err != nil {
		return gatetest.Client{}, nil, err
	}
	latest := first
	for place := range 2 {
		if latest = t.trade(t.number+place, latest.RefreshToken); latest.Status != http.StatusOK {
			return gatetest.Client{}, nil, errFault
		}
	}
	return t.with(latest.AccessToken), func() error {
		reply := t.trade(t.random.IntN(instances), first.RefreshToken)
		if reply.Status == http.StatusOK {
			t.soak.broke(tokensRotate, "a refresh token of %s worked after its successor had", t.agent)
		}
		if !strings.Contains(reply.Description, "used twice") {
			return errFault
		}
		return nil
	}, nil
}

func (t *turn) account(person string) admin.PersonRef {
	return admin.PersonRef{Person: t.soak.issuer.URL + "#" + person}
}

func (t *turn) signOut() (gatetest.Client, func() error, error) {
	return t.withGrant(signedOut, func(gatetest.OAuthReply) error {
		_, err := api.SignOutPerson(t.ctx, t.root(), admin.SignOutInput{PersonRef: t.account(signedOut)})
		return err
	})
}

// suspend begins by lifting any earlier suspension. The sleeper learns of that, since it is the one to be asked.
func (t *turn) suspend(person string) (gatetest.Client, func() error, error) {
	if t.soak.pauses > 1 {
		sleeper := &api.Client{URL: t.soak.cluster.sleeper.url, Token: adminToken}
		if _, err := api.RestorePerson(t.ctx, sleeper, admin.RestoreInput{PersonRef: t.account(person)}); err != nil && !errors.Is(err, admin.ErrNotFound) {
			return gatetest.Client{}, nil, err
		}
	}
	return t.withGrant(person, func(gatetest.OAuthReply) error {
		_, err := api.SuspendPerson(t.ctx, t.root(), admin.SuspendInput{PersonRef: t.account(person)})
		return err
	})
}

// suspendOwner leaves the agent's key as it is, so that only the configuration stops its calls.
func (t *turn) suspendOwner() (gatetest.Client, func() error, error) {
	_, end, err := t.suspend(owner)
	t.agent = owned
	return t.anywhere(owned), end, err
}

// fence has one of a run's parallel writes fail, lose its connection or lose its instance.
func (t *turn) fence() (gatetest.Client, func() error, error) {
	run := fmt.Sprint("paused-", t.number)
	return t.anywhere(t.agent).With("Mcpgate-Run", run), func() error {
		act := []string{"fails the tool", killsCaller, "drops the connection"}[t.soak.tally.get(afterPause+"a fence")%3]
		if nonces, _ := t.writeAtOnce(run, act); !t.soak.books.ran(nonces[0]) {
			return errFault
		}
		return nil
	}, nil
}
