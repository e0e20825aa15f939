// Package slack takes the clicks on a notice's buttons, and decides requests for approval as the operators who made them.
package slack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/notice"
	"mcpgate/internal/store"
)

// Path is the app's request URL for interactivity, below the admin API's base URL.
const Path = "/v1/slack/interactions"

const (
	maxBody = 256 << 10
	// replyTimeout leaves room within the 3 s that Slack waits. Lambda does no work once it has answered.
	replyTimeout = 2 * time.Second
)

// A Handler serves Path.
type Handler struct {
	Admin *admin.Admin
	// View may be cached, since anyone can make a request that needs it.
	View   func(context.Context) (*config.View, error)
	Logger *slog.Logger
}

// A click is what is read of a block_actions payload.
type click struct {
	Type string `json:"type"`
	// User has the workspace of the person. The payload's own team is that of the app, even for a guest from another company.
	User struct {
		ID     string `json:"id"`
		TeamID string `json:"team_id"`
	} `json:"user"`
	Actions []struct {
		ActionID string `json:"action_id"`
		Value    string `json:"value"`
		Label    struct {
			Text string `json:"text"`
		} `json:"text"`
	} `json:"actions"`
	Message struct {
		Blocks []notice.Block `json:"blocks"`
	} `json:"message"`
	ResponseURL string `json:"response_url"`

	button  notice.Button
	approve bool
}

// parseClick returns nil for anything but a click on one of a notice's buttons.
func parseClick(body []byte) *click {
	var c click
	form, err := url.ParseQuery(string(body))
	if err != nil || wire.Unmarshal([]byte(form.Get("payload")), &c) != nil || c.Type != "block_actions" || len(c.Actions) != 1 {
		return nil
	}
	action := c.Actions[0]
	c.approve = action.ActionID == notice.Approve
	if !c.approve && action.ActionID != notice.Deny || action.Label.Text != action.ActionID || wire.Unmarshal([]byte(action.Value), &c.button) != nil {
		return nil
	}
	return &c
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if status, err := h.serve(w, r); err != nil {
		level := slog.LevelWarn
		if status == http.StatusServiceUnavailable {
			level = slog.LevelError
		}
		h.Logger.Log(r.Context(), level, "request from Slack refused", "error", err.Error())
		http.Error(w, http.StatusText(status), status)
	}
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) (status int, _ error) {
	ctx, now := context.WithoutCancel(r.Context()), h.Admin.Now() // Slack hangs up after 3 s, and the person is still to be told.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return http.StatusBadRequest, err
	}
	view, err := h.View(ctx)
	if err != nil {
		return http.StatusServiceUnavailable, err
	}
	secret, _, err := h.Admin.Secrets.Expand(ctx, view.Settings.Slack.SigningSecret)
	if err != nil {
		return http.StatusServiceUnavailable, err
	}
	if !verify(r.Header, body, secret, now) {
		return http.StatusUnauthorized, errors.New("it was not signed with settings.slack.signing_secret within five minutes of now")
	}
	c := parseClick(body)
	if c == nil {
		return http.StatusOK, nil // Slack wants every interaction acknowledged.
	}
	// A click that was refused must not work later either, when its person has been given a role.
	spent := store.Key{Partition: "notice#click", Sort: r.Header.Get(headerSignature)}
	if err := store.Spend(ctx, h.Admin.Notices.State, spent, "", "", now.Add(2*window+time.Minute)); errors.Is(err, store.ErrSpent) {
		return http.StatusOK, nil
	} else if err != nil {
		return http.StatusServiceUnavailable, err
	}
	if view, err = h.Admin.Notices.View(ctx); err != nil {
		return http.StatusServiceUnavailable, err
	}
	outcome, err := h.decide(ctx, view, c)
	message := notice.Outcome(c.Message.Blocks, outcome)
	if err != nil {
		message = notice.Refusal(err.Error())
	}
	log := h.Logger.With("workspace", c.User.TeamID, "user", c.User.ID, "approval", c.button.Approval)
	log.InfoContext(ctx, "click in Slack", "approve", c.approve, "decided", err == nil)
	if err := h.reply(ctx, view, c, message); err != nil {
		log.WarnContext(ctx, "Slack was not told how a click ended", "error", err.Error())
	}
	return http.StatusOK, nil
}

// reply posts to the click's response_url, if that is at Slack or at the origin of the button's own destination.
func (h *Handler) reply(ctx context.Context, view *config.View, c *click, message notice.Message) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	to, err := url.Parse(c.ResponseURL)
	if err != nil {
		return errors.New("the response_url is not a URL")
	}
	isAt := func(address string) bool {
		origin, err := url.Parse(address)
		return err == nil && egress.SameOrigin(origin, to)
	}
	private := false
	if !isAt("https://hooks.slack.com") {
		var address string
		if destination := c.destination(view); destination != nil {
			address, _, _ = h.Admin.Secrets.Expand(ctx, destination.URL) // Without it, nothing matches.
			private = destination.Network.Private()
		}
		if address == "" || !isAt(address) {
			return errors.New("the response_url is neither Slack's nor the destination's")
		}
	}
	response, err := egress.PostSigned(ctx, h.Admin.Notices.Guard.Client(private), c.ResponseURL, "", h.Admin.Now, wire.MustMarshal(message))
	if err != nil {
		return errors.New("the response_url could not be reached in time")
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the response_url answered with status %d", response.StatusCode)
	}
	return nil
}

// destination returns where the button was posted, or nil if approvals no longer go there.
func (c *click) destination(view *config.View) *config.Notice {
	if d := view.Notice(c.button.Tenant, c.button.Destination); d != nil && d.Type == config.NoticeSlack && d.Takes(config.NoticeApproval) {
		return d
	}
	return nil
}
