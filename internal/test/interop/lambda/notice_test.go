//go:build interop

package lambda_test

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/slack"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/notice/slacktest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// notify has the gateway function store a notice, the health function post it, and the admin function take the click.
func (s *tale) notify() {
	t, ctx := s.t, s.t.Context()
	channel := slacktest.Start(t, time.Now)
	for name, value := range map[string]string{"hook": channel.WebhookURL, "signing": slacktest.SigningSecret} {
		result(t, func() (admin.Secret, error) {
			return api.SetSecret(ctx, s.operator, admin.SetSecretInput{Name: name, Value: value})
		})
	}
	doc := result(t, func() (admin.Exported, error) { return api.Export(ctx, s.operator) }).Document
	doc.Settings.Slack.SigningSecret = "${secret:signing}"
	doc.Tenants = append(doc.Tenants, config.Tenant{ID: "noticed", AllowServers: []string{"shop"}, RequireApproval: config.ApproveAll, Notices: []config.Notice{{
		ID: "team", Type: config.NoticeSlack, URL: "${secret:hook}", Network: config.NetworkPrivate, Kinds: config.Subset{"approval"},
	}}})
	doc.Agents = append(doc.Agents, config.Agent{ID: "asker", Tenant: "noticed"})
	account := config.SlackUser{Workspace: slacktest.Workspace, User: "U0OLGA"}
	doc.Operators = append(doc.Operators, config.Operator{ID: "olga@example.com", Role: config.RoleOperator, Slack: account})
	apply := admin.ApplyInput{File: admin.File{Data: assert.OK(configfile.Export(doc))(t)}, Force: true}
	result(t, func() (admin.Applied, error) { return api.Apply(ctx, s.operator, apply) })
	key := result(t, func() (admin.NewKey, error) {
		return api.CreateKey(ctx, s.operator, admin.CreateKeyInput{Agent: "asker"})
	})

	asker := gatetest.NewClient(t, s.functions["gateway"].url(false), key.Secret)
	call := func() gatetest.Reply { return asker.Call("shop__get_order", `{"id":7}`) }
	outcome(t, "approval_required", call)
	eventually(t, func() error {
		err := s.functions["health"].work(sample(t, "health-tick"))
		if s.poll("CheckQueue", "health"); len(channel.Channel()) != 1 {
			return errors.Join(err, fmt.Errorf("the channel has %+v", channel.Channel()))
		}
		return err
	})
	message := channel.Channel()[0]
	eventually(t, func() error {
		click := channel.Request(slacktest.Click{Message: message, Button: message.Button("Approve"), User: account.User})
		if status := click.Send(t, s.operator.URL+slack.Path); status != http.StatusOK {
			return fmt.Errorf("the click was answered with %d", status)
		}
		return nil
	})
	outcome(t, "ok", call)
}
