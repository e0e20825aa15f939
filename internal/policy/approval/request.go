// Package approval holds a call until an operator approves it, or its own caller confirms it, and then lets it run once.
// An operator can also extend an approval to later calls of the same tool.
package approval

import (
	"cmp"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/mark"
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

// An Ending is why a request reads as expired although its time had not run out.
type Ending string

// The endings.
const (
	Withdrawn        Ending = "withdrawn"
	CallerGone       Ending = "caller_gone"       // its tenant or agent was removed
	ExecutionOver    Ending = "execution_over"    // it was for a step of an execution that was cancelled or has ended
	Extended         Ending = "extended"          // another request's extension covered a repeat of its call
	ConfirmationVoid Ending = "confirmation_void" // its caller confirmed it, and it has come to need an operator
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
	Ended  Ending `json:"ended,omitzero"`
	Link   string `json:"link,omitzero"` // its page in the console

	Tenant  string `json:"tenant"`
	Agent   string `json:"agent,omitzero"`
	Person  string `json:"person,omitzero"`
	Issuer  string `json:"issuer,omitzero"`
	Subject string `json:"subject,omitzero"`
	config.Membership

	Server string        `json:"server"`
	Tool   string        `json:"tool"` // the public name
	Name   string        `json:"name"` // the upstream's own
	Target string        `json:"target,omitzero"`
	Effect config.Effect `json:"effect"`
	Rule   string        `json:"rule"`
	Run    string        `json:"run,omitzero"`
	Call   string        `json:"call,omitzero"` // the call that opened it

	// HeldBy is Rule, and all else that has held the call. It is empty in a request that an earlier version stored.
	HeldBy []string `json:"held_by,omitempty"`

	// Workflow is the id of the workflow that the call starts, or is a step of. Only a step has an Execution.
	Workflow  string `json:"workflow,omitzero"`
	Execution string `json:"execution,omitzero"`
	Step      string `json:"step,omitzero"`
	// Steps are all of the workflow's, as they stood when the request was opened.
	Steps []execution.Step `json:"steps,omitempty"`
	// WorkflowTool and ResumeTool are what the caller is told to go on with.
	WorkflowTool string `json:"workflow_tool,omitzero"`
	ResumeTool   string `json:"resume_tool,omitzero"`

	// Arguments are complete, but for what Masked lists.
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// Answers, an array, are set if what waits is a model's answer to the server's sampling request, within that call.
	Answers jsontext.Value `json:"answers,omitzero"`
	// Marks say what untrusted text the caller had read when the request was opened, and Hold why that holds this call.
	Marks []mark.Mark  `json:"marks,omitempty"`
	Hold  *policy.Hold `json:"hold,omitzero"`
	// Masked names the arguments in which something secret-looking is hidden from the operator.
	Masked []string `json:"masked,omitempty"`
	// Markers are what the gateway put in place of masked values, each with the value's length and a keyed digest.
	// A bare [REDACTED] stands for the upstream's own credential.
	Markers []string `json:"markers,omitempty"`
	// Filtered names the filters that took values out of the arguments. The server gets a bare [REDACTED] in place of each.
	Filtered []string `json:"filtered,omitempty"`
	// Imitation means that the caller wrote text that looks like a marker, which is sent as it reads.
	Imitation bool `json:"imitation,omitzero"`
	// PayloadsOmitted is set in an event or a webhook that has only digests of what the caller sent.
	PayloadsOmitted bool `json:"payloads_omitted,omitzero"`
	// Earlier is the denial or withdrawal that the same call last met.
	Earlier *Rejection `json:"earlier,omitzero"`

	Created time.Time `json:"created"`
	// Expires is when the wait for a decision ends, or else when the decision does.
	Expires   time.Time `json:"expires"`
	Decided   time.Time `json:"decided,omitzero"`
	DecidedBy string    `json:"decided_by,omitzero"`
	Reason    string    `json:"reason,omitzero"`
	// DecidedByCaller means that the person whose call it is confirmed or declined it.
	DecidedByCaller bool `json:"decided_by_caller,omitzero"`
	// Extension is set if the approval was extended to the caller's other calls of the tool.
	Extension *Extension `json:"extension,omitzero"`
	// Withdrawal is set if an operator took the approval back.
	Withdrawal *Rejection `json:"withdrawal,omitzero"`

	UsedAt   time.Time `json:"used_at,omitzero"`
	UsedBy   string    `json:"used_by,omitzero"`  // the call that spent it
	Deadline time.Time `json:"deadline,omitzero"` // of that call

	// Basis is empty in a request that an earlier version stored.
	Basis Basis `json:"-"`

	// Rejudge sets these. Forbidden is the rule that would now refuse the call, and Undecided are the checks that
	// may hold it too, but need what the request does not show.
	Forbidden string   `json:"-"`
	Undecided []string `json:"-"`

	keys        keys
	callID      string // the call for which Find returned this copy
	spendToken  string // set by this copy's Spend
	confirmLink string // set for a caller who can confirm it
	whyOperator string // set for a caller who was given a link that no longer works
	byExtension bool   // Find returned this copy for its extension
	replaces    string // the pending request of the call that the extension covers
	// coveredBy is the request whose extension covers this one's call as well.
	coveredBy *Request
}

// A record is a stored request. Its digests are of unmasked values, so they stay in this package.
type record struct {
	Request Request           `json:"request"`
	Caller  string            `json:"caller"`
	Binding string            `json:"binding"`
	Denial  string            `json:"denial,omitzero"` // what a denial is bound to, if not the Binding
	Tool    string            `json:"tool,omitzero"`   // a toolKey
	Basis   Basis             `json:"basis,omitzero"`
	Fields  map[string]string `json:"fields"` // by masked name
	TTL     config.Duration   `json:"ttl"`
	Spend   string            `json:"spend,omitzero"`
	// LateWithdrawal came after Spend, and takes effect if the approval is given back.
	LateWithdrawal *Rejection `json:"late_withdrawal,omitzero"`
	// Scopes are those of the extensions that would cover the call as it was asked, and Latest as it was last repeated, perhaps in another run.
	Latest      scopes   `json:"latest_scopes,omitzero"`
	Scopes      scopes   `json:"scopes,omitzero"`
	Extender    extender `json:"extender,omitzero"`
	ConfirmLink string   `json:"confirm_link,omitzero"`

	size int // as stored, if scan read it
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
	request.Status, request.Basis, request.keys = request.statusAt(now), r.Basis, r.keys()
	return &request
}

// snapshotIn is snapshot for an operator, who also sees the requests of callers that view no longer has.
func (r *record) snapshotIn(view *config.View, now time.Time) *Request {
	request := r.snapshot(now)
	if request.Open() && !identity.Current(view, r.Caller) {
		request.Status, request.Ended = Expired, CallerGone
	}
	if request.Status == Approved && request.DecidedByCaller && !confirmsOwnCalls(view, request.Tenant) {
		request.Status, request.Ended = Expired, ConfirmationVoid
	}
	request.Extension = r.extensionIn(view, now)
	return request
}

// Open reports whether the call may yet run.
func (r Request) Open() bool { return r.Status == Pending || r.Status == Approved }

// MasksMayHideMore reports masks with no length or digest. The release that made them could hide the rest of a line.
func (r Request) MasksMayHideMore() bool { return len(r.Masked) > 0 && len(r.Markers) == 0 }

// State is the status in a word for people, which tells an Ending from an expiry.
func (r Request) State() string { return cmp.Or(string(r.Ended), string(r.Status)) }

func (r *record) keepUntil() time.Time {
	end := r.Request.endTime()
	if e := r.Request.Extension; e != nil {
		end = later(end, e.Until)
	}
	return end.Add(Retention)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Advice tells the caller's model where the request stands, and what to do next.
func (r *Request) Advice(now time.Time) string {
	if r.Ended == Extended {
		return fmt.Sprintf("Approval request %s needs no decision: a repeat of its call was let through by an extension of another approval.", r.ID)
	}
	if r.Open() && r.Forbidden != "" {
		return fmt.Sprintf("Approval request %s is %s, but its call would now be refused by %s, whatever is decided. Do not repeat it or work around it; tell the user.", r.ID, r.Status, r.Forbidden)
	}
	if r.Execution != "" {
		return r.stepAdvice(now)
	}
	switch status := r.statusAt(now); {
	case r.Answers != nil && status == Pending:
		return fmt.Sprintf("Approval request %s, for an answer within a call to %s, is waiting for an operator. Once it is approved, repeat the call and give exactly the same answer. %s", r.ID, r.Tool, r.howToWait(now))
	case r.Answers != nil && status == Approved:
		return fmt.Sprintf("Approval request %s was approved. Repeat the call to %s within %s, and give exactly the same answer.%s", r.ID, r.Tool, remaining(r.Expires, now), quoteReason(r.Reason))
	}
	switch r.statusAt(now) {
	case Pending:
		return r.Earlier.reminder() + fmt.Sprintf("Approval request %s for %s is waiting for %s. Once it is approved, repeat exactly the same call. %s", r.ID, r.Tool, r.decider(), r.howToWait(now))
	case Approved:
		if r.coveredBy != nil {
			return fmt.Sprintf("Approval request %s %s. Repeat the call to %s within %s%s.", r.ID, r.verdict(), r.Tool, remaining(r.Expires, now), r.proviso("; it will run"))
		}
		return fmt.Sprintf("Approval request %s %s. Repeat the call to %s within %s, with exactly the same arguments. It will run once%s.%s%s",
			r.ID, r.verdict(), r.Tool, remaining(r.Expires, now), r.proviso(""), r.extensionNote(now), quoteReason(r.Reason))
	case Denied:
		return fmt.Sprintf("Approval request %s for %s %s. Do not repeat the call or work around it; tell the user. %s%s", r.ID, r.Tool, r.verdict(), r.denialLasts(now), quoteReason(r.Reason))
	case Used:
		return fmt.Sprintf("Approval %s was already used by a call to %s, which may have run and has not been sent again. "+
			"Do not repeat it. If you did not get its result, check its effect with a read-only tool.%s", r.ID, r.Tool, r.extensionNote(now))
	}
	if r.Ended == ConfirmationVoid {
		return fmt.Sprintf("The user's confirmation of request %s no longer counts%s, and the call to %s was not sent on it. Repeat the call to ask an operator.", r.ID, r.becauseHeld(), r.Tool)
	}
	if r.Withdrawal != nil {
		return fmt.Sprintf("An operator withdrew approval %s, and the call to %s was not sent. Tell the user before you ask again.%s", r.ID, r.Tool, quoteReason(r.Withdrawal.Reason))
	}
	return fmt.Sprintf("Approval request %s expired, and the call to %s was not sent. If it is still wanted, repeat the call to ask again.%s", r.ID, r.Tool, r.extensionNote(now))
}

// proviso qualifies a promise that the call will run.
func (r *Request) proviso(promise string) string {
	if !r.MayNeedOperator() {
		return ""
	}
	return promise + ", unless a rule then holds it for an operator"
}

func (r *Request) becauseHeld() string {
	if others := beyondLevel(r.HeldBy); others != "" {
		return ", because the call is held by " + others
	}
	return ""
}

func (r *Request) decider() string {
	if r.confirmLink != "" {
		return "the user or an operator"
	}
	return "an operator"
}

// verdict says how an approved or denied request came to be so.
func (r *Request) verdict() string {
	switch {
	case r.coveredBy != nil:
		return "is covered by the extension of approval " + r.coveredBy.ID
	case r.DecidedByCaller && r.Status == Denied:
		return "was declined by the user"
	case r.DecidedByCaller:
		return "was confirmed by the user"
	}
	return "was " + string(r.Status)
}

// whyHeld lets a caller correct what it can, such as an address with a name before it.
func (r *Request) whyHeld() string {
	if r.Rule != policy.RuleUntrusted || r.Hold == nil {
		return ""
	}
	return "It follows a read of text that an outsider may have written, and " + r.Hold.Reason.Clause() + ". "
}

func (r *Request) howToWait(now time.Time) string {
	text := r.whyOperator + fmt.Sprintf("The gateway's approval_status tool waits for the decision: call it again while the request is pending. The request expires in %s.", remaining(r.Expires, now))
	if r.confirmLink != "" {
		return text + " Give the user this link, where they sign in and confirm the call themselves. Do not open it for them: " + r.confirmLink
	}
	if r.Link != "" {
		text += " An operator decides at " + r.Link // Last, so that no full stop sticks to it.
	}
	return text
}

func (r *Request) denialLasts(now time.Time) string {
	if r.ended(now) {
		return "The denial has ended."
	}
	return fmt.Sprintf("The denial ends in %s.", remaining(r.Expires, now))
}

// quoteReason ends a message, so that nothing is added to the operator's words.
func quoteReason(reason string) string {
	if reason == "" {
		return ""
	}
	return " The operator's reason: " + reason
}

func remaining(until, now time.Time) config.Duration {
	return config.Duration(max(until.Sub(now).Round(time.Second), time.Second))
}
