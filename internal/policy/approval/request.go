// Package approval holds a call until an operator approves it, and then lets it run once.
package approval

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
)

// A Status is where a request stands.
type Status string

// The statuses. A pending or approved request becomes expired with no write.
const (
	Pending  Status = "pending"
	Approved Status = "approved"
	Denied   Status = "denied"
	Used     Status = "used"
	Expired  Status = "expired"
)

const (
	// Retention is how long a request stays readable after it is over.
	Retention = 7 * 24 * time.Hour
	// MaxWait bounds Wait.
	MaxWait = 20 * time.Second
	// usedGrace is how long past its call's deadline a used approval still refuses repeats of the call.
	usedGrace = time.Minute
)

// A Request is one call that needs approval, as an operator sees it. It holds no secret,
// but its arguments, run and person are outside text: escape them for display.
type Request struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
	Link   string `json:"link,omitzero"` // its page in the console

	Tenant  string `json:"tenant"`
	Agent   string `json:"agent,omitzero"`
	Person  string `json:"person,omitzero"`
	Issuer  string `json:"issuer,omitzero"`
	Subject string `json:"subject,omitzero"`

	Server string        `json:"server"`
	Tool   string        `json:"tool"` // the public name
	Name   string        `json:"name"` // the upstream's own
	Target string        `json:"target,omitzero"`
	Effect config.Effect `json:"effect"`
	Rule   string        `json:"rule"`
	Run    string        `json:"run,omitzero"`
	Call   string        `json:"call,omitzero"` // the call that opened it

	// Arguments are complete, but for what Masked lists.
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// Masked names the arguments in which something secret-looking is hidden from the operator.
	Masked []string `json:"masked,omitempty"`

	Created time.Time `json:"created"`
	// Expires is when the wait for a decision ends, or else when the decision does.
	Expires   time.Time `json:"expires"`
	Decided   time.Time `json:"decided,omitzero"`
	DecidedBy string    `json:"decided_by,omitzero"`
	Reason    string    `json:"reason,omitzero"`

	UsedAt   time.Time `json:"used_at,omitzero"`
	UsedBy   string    `json:"used_by,omitzero"`  // the call that spent it
	Deadline time.Time `json:"deadline,omitzero"` // of that call

	callID     string // the call for which Find returned this copy
	spendToken string // set by this copy's Spend
}

// A record is a stored request. Its digests are of unmasked values, so they stay in this package.
type record struct {
	Request Request           `json:"request"`
	Caller  string            `json:"caller"`
	Binding string            `json:"binding"`
	Fields  map[string]string `json:"fields"` // by masked name
	TTL     config.Duration   `json:"ttl"`
	Spend   string            `json:"spend,omitzero"`
}

// statusAt returns the status at a time.
func (r *Request) statusAt(now time.Time) Status {
	if (r.Status == Pending || r.Status == Approved) && !now.Before(r.Expires) {
		return Expired
	}
	return r.Status
}

// endTime returns when the request stops applying to repeats of its call, which then open a new one.
func (r *Request) endTime() time.Time {
	if r.Status == Used {
		return r.Deadline.Add(usedGrace)
	}
	return r.Expires
}

func (r *Request) ended(now time.Time) bool { return !now.Before(r.endTime()) }

// snapshot returns a copy of the request with its status at now.
func (r *record) snapshot(now time.Time) *Request {
	request := r.Request
	request.Status = request.statusAt(now)
	return &request
}

func (r *record) keepUntil() time.Time { return r.Request.endTime().Add(Retention) }

// Advice tells the caller's model where the request stands, and what to do next.
func (r *Request) Advice(now time.Time) string {
	switch r.statusAt(now) {
	case Pending:
		page := ""
		if r.Link != "" {
			page = " An operator decides at " + r.Link // Last, so that no full stop sticks to it.
		}
		return fmt.Sprintf("Approval request %s for %s is waiting for an operator. Once it is approved, repeat exactly the same call. "+
			"The gateway's approval_status tool waits for the decision. The request expires in %s.%s", r.ID, r.Tool, remaining(r.Expires, now), page)
	case Approved:
		return fmt.Sprintf("Approval request %s was approved%s Repeat the call to %s within %s, with exactly the same arguments. It will run once.",
			r.ID, r.reasonSuffix(), r.Tool, remaining(r.Expires, now))
	case Denied:
		return fmt.Sprintf("Approval request %s for %s was denied%s Do not repeat the call or work around it; tell the user.", r.ID, r.Tool, r.reasonSuffix())
	case Used:
		return fmt.Sprintf("Approval %s was already used: the call to %s was sent once, and has not been sent again. "+
			"Do not repeat it. If you did not get its result, check its effect with a read-only tool.", r.ID, r.Tool)
	}
	return fmt.Sprintf("Approval request %s expired, and the call to %s was not sent. If it is still wanted, repeat the call to ask again.", r.ID, r.Tool)
}

func (r *Request) reasonSuffix() string {
	if r.Reason == "" {
		return "."
	}
	return ": " + strings.TrimSuffix(r.Reason, ".") + "."
}

func remaining(until, now time.Time) config.Duration {
	return config.Duration(max(until.Sub(now).Round(time.Second), time.Second))
}

const (
	requestPartition = "approval#request"
	idPrefix         = "apr-"
	idLength         = len(idPrefix) + 8 + 26
)

func requestKey(id string) store.Key { return store.Key{Partition: requestPartition, Sort: id} }

// firstID is below the id of every request that is still open to a decision at t.
func firstID(t time.Time) string { return fmt.Sprintf("%s%08x", idPrefix, t.Unix()) }

// newID is the request's expiry followed by 130 random bits, so that the pending requests are one range of keys.
func newID(expires time.Time) string { return firstID(expires) + strings.ToLower(rand.Text()[:26]) }

// isID keeps outside text from reaching the store as a key.
func isID(id string) bool {
	rest, ok := strings.CutPrefix(id, idPrefix)
	return ok && len(id) == idLength && strings.Trim(rest, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}
