package console

import "mcpgate/internal/admin"

const secretsAddress = "access/secrets"

type secretsPage struct {
	Secrets []admin.Secret
	More    string
}

func showSecrets(r *request) error {
	list, err := r.admin.ListSecrets(r.ctx, r.operator, admin.Paging{Cursor: r.field("cursor")})
	if err != nil {
		return err
	}
	page := secretsPage{Secrets: list.Items}
	if list.Next != "" {
		page.More = r.hereWith("cursor", list.Next)
	}
	return r.show("secrets", "Secrets", page)
}

// deleteSecret forces, since the version that was seen covers what the page said would stop working.
func deleteSecret(r *request) error {
	in := admin.DeleteSecretInput{Name: r.field("name"), Force: true, Seen: r.field("seen")}
	if in.Seen == "" {
		in.Seen = "none"
	}
	deleted, err := r.admin.DeleteSecret(r.ctx, r.operator, in)
	if err != nil {
		return err
	}
	done := notice{Text: "Deleted the secret " + deleted.Name + "."}
	for _, user := range deleted.UsedBy {
		done.Warnings = append(done.Warnings, user+" still refers to it, and stops working within a minute")
	}
	return r.done(secretsAddress, done)
}
