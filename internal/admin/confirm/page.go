package confirm

import (
	"cmp"
	_ "embed"
	"errors"
	"html/template"
	"log/slog"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/console"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/policy/approval"
)

var (
	//go:embed page.html
	markup string
	layout = browser.Layout(markup)

	errLink      = errors.New("the link has no request's id")
	errForm      = errors.New("the form did not come from these pages")
	errSignedOut = errors.New("nobody has just signed in for this request")
)

type page = browser.Page[body]

// A body is the form that signs in, or with Call the one that decides.
type body struct {
	Action, Token string
	Issuers       []string
	Call          *admin.OwnCall
}

// Text and JSON show what the caller wrote just as an operator sees it.
func (body) Text(s string) template.HTML             { return console.Text(s) }
func (body) JSON(value jsontext.Value) template.HTML { return console.JSON(value) }

// form's action is relative, since a proxy may have taken a prefix off the path.
func (r *request) form() *body {
	b := &body{Action: r.id, Token: r.browserCookie().IssueFormToken()}
	if r.URL.Path == CallbackPath {
		b.Action = "confirm/" + r.id
	}
	return b
}

// showSignIn offers every issuer, since naming one would tell something of the request.
func (r *request) showSignIn(status int, alert string) error {
	b := r.form()
	if b.Issuers = identity.SignInIssuers(r.view); b.Issuers == nil {
		return r.Render(http.StatusNotFound, layout(), page{Title: "Sign-in is not set up here", Text: "Ask an operator to approve the call."})
	}
	return r.Render(status, layout(), page{Title: "Confirm a call", Alert: alert, Body: b,
		Text: "Sign in to see what your agent asks to do. You are asked to sign in even if you did so a moment ago, and signing in confirms nothing yet."})
}

func (r *request) showCall(status int, call admin.OwnCall, alert string) error {
	p := page{Alert: alert, Body: r.form()}
	p.Body.Call = &call
	proviso := ""
	if call.Unsure {
		proviso = " If a rule turns out to hold it, an operator is asked instead."
	}
	switch {
	case call.Status == approval.Pending && call.NeedsOperator != "":
		p.Title, p.Text = "An operator must decide this call", "You cannot confirm it, because "+call.NeedsOperator+"."
	case call.Void:
		p.Title, p.Text = "Your confirmation no longer counts", "That is because "+call.NeedsOperator+". When your agent repeats the call, an operator is asked."
	case call.Obstacle != "":
		p.Title, p.Text = "This call can no longer run", "That is because "+call.Obstacle+"."
	case call.Status == approval.Pending:
		p.Title, p.Text = "Confirm this call?", "Confirm it only if it is what you asked for. It then runs once, with these arguments and no others."+proviso
	case call.Status == approval.Approved && call.ByCaller:
		p.Title, p.Text = "You confirmed this call", "Tell your agent to go on. The call runs once, when the agent repeats it."+proviso
	case call.Status == approval.Approved:
		p.Title, p.Text = "An operator approved this call", "Tell your agent to go on."
	case call.Status == approval.Denied && call.ByCaller:
		p.Title, p.Text = "You declined this call", "It was not sent, and your agent is told not to repeat it."
	case call.Status == approval.Denied:
		p.Title, p.Text = "An operator denied this call", "It was not sent. Your agent is told why."
	case call.Status == approval.Used:
		p.Title, p.Text = "This call was let through", "Your agent has used the approval."
	default:
		p.Title, p.Text = "This request has ended", "There is nothing left to decide. Your agent can tell you why, and ask again."
	}
	return r.Render(status, layout(), p)
}

func (r *request) showFailure(err error) {
	if r.explain(err) != nil {
		http.Error(r.Writer, "The page could not be shown.", http.StatusInternalServerError)
	}
}

// explain answers with the page for an error. Causes can name private hosts, so they are only logged.
func (r *request) explain(err error) error {
	rejection, rejected := errors.AsType[*identity.Rejection](err)
	_, crossOrigin := errors.AsType[browser.CrossOriginError](err)
	switch {
	case errors.Is(err, errLink):
		return r.Render(http.StatusNotFound, layout(), page{Title: "This link is not whole", Text: "Copy all of it, and nothing after it."})
	case crossOrigin, errors.Is(err, errForm):
		return r.Render(http.StatusForbidden, layout(), page{Title: "This did not start in this browser",
			Text: "Nothing was changed. Open the link and finish in one browser, with cookies allowed for this site."})
	case errors.Is(err, errSignedOut):
		return r.showSignIn(http.StatusForbidden, "Nothing was changed, because a sign-in counts for one call and five minutes. Sign in again.")
	case errors.Is(err, admin.ErrForbidden):
		return r.showSignIn(http.StatusForbidden, "That account is suspended at this gateway, so it cannot confirm or decline a call. Ask an operator.")
	case errors.Is(err, admin.ErrNotFound):
		return r.showSignIn(http.StatusForbidden, "That account has no such request. Sign in with the account that your agent uses.")
	case rejected:
		return r.showSignIn(http.StatusForbidden, rejection.Reason)
	}
	cmp.Or(r.admin.Logger, slog.Default()).ErrorContext(r.Context(), "confirming a call failed", "approval", r.id, "error", err)
	if fault, ok := errors.AsType[*identity.IssuerError](err); ok {
		return r.showSignIn(http.StatusBadGateway, "The issuer at "+browser.Host(fault.Issuer)+" failed or could not be reached. Try again.")
	}
	return r.Render(http.StatusServiceUnavailable, layout(), page{Title: "The gateway could not finish this", Text: "Open the link again to see how the request stands."})
}
