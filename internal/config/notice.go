package config

// A Notice is a place that a tenant's notices go to.
type Notice struct {
	ID string `json:"id"`
}

// Slack is the Slack app that posts notices and takes its buttons' clicks.
type Slack struct {
	SigningSecret string `json:"signing_secret,omitzero"` // a reference
}

// A SlackUser is an operator's account in Slack.
type SlackUser struct {
	Workspace string `json:"workspace"`
	User      string `json:"user"`
}
