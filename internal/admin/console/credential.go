package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/redact"
)

// The forms' ways of signing in to a server. The empty one is none.
const (
	byToken  = "token"
	byQuery  = "query"
	byLogin  = "oauth"
	byClient = "client"
	bySigV4  = "sigv4"
)

// A signInWay is the credential that a server's form shows, and replaces. Any others count as further headers.
type signInWay struct {
	Way               string
	Header, Parameter string
	config.Auth
}

func signInOf(s *config.Server) signInWay {
	switch s.Auth.Type {
	case config.AuthAuthorizationCode:
		return signInWay{Way: byLogin, Auth: s.Auth}
	case config.AuthClientCredentials:
		return signInWay{Way: byClient, Auth: s.Auth}
	case config.AuthSigV4:
		return signInWay{Way: bySigV4, Auth: s.Auth}
	}
	if name, ok := s.HeaderNamed("Authorization"); ok {
		return signInWay{Way: byToken, Header: name}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		refs, _ := config.References(s.Headers[name]) // The entry is valid.
		if len(refs) > 0 && (refs[0].Kind != config.ReferenceEnv || redact.SecretName(name)) {
			return signInWay{Way: byToken, Header: name}
		}
	}
	if len(s.Query) > 0 {
		return signInWay{Way: byQuery, Parameter: slices.Sorted(maps.Keys(s.Query))[0]}
	}
	return signInWay{}
}

// othersIn names, in a sentence, the headers and parameters beside this one that hold a reference.
func (w signInWay) othersIn(s *config.Server) string {
	var others []string
	for _, values := range []map[string]string{s.Headers, s.Query} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if refs, _ := config.References(values[name]); len(refs) > 0 && name != w.Header+w.Parameter {
				others = append(others, name)
			}
		}
	}
	if others == nil {
		return ""
	}
	return " It is still sent " + strings.Join(others, ", ") + ", which you can remove among its headers."
}

// secretsOnlyIn returns those of a server's secrets to which only the header or parameter refers.
func (w signInWay) secretsOnlyIn(s *config.Server, secrets []admin.Secret) []admin.Secret {
	all := slices.Concat(slices.Collect(maps.Values(s.Headers)), slices.Collect(maps.Values(s.Query)))
	own, whole := s.Headers[w.Header]+s.Query[w.Parameter], strings.Join(all, " ")
	return slices.DeleteFunc(slices.Clone(secrets), func(secret admin.Secret) bool {
		ref := config.Reference{Kind: config.ReferenceSecret, Name: secret.Name}.String()
		return !strings.Contains(own, ref) || strings.Count(own, ref) < strings.Count(whole, ref)
	})
}

// credential reads the fields on signing in. What they do not show of the present auth block stays.
func (r *request) credential(present config.Auth) (auth config.Auth, pasted admin.Pasted, err error) {
	switch header := r.field("header"); r.field("auth") {
	case "":
	case byToken:
		if r.field("token") == "" {
			err = admin.Errorf(admin.ErrInvalid, "paste the server's token, or choose another way to sign in")
		} else if header == "" || strings.EqualFold(header, "Authorization") {
			pasted.Token = r.field("token")
		} else {
			pasted.Headers = map[string]string{header: r.field("token")}
		}
	case byQuery:
		if pasted.Query = map[string]string{r.field("parameter"): r.field("key")}; r.field("parameter") == "" || r.field("key") == "" {
			err = admin.Errorf(admin.ErrInvalid, "paste the key and name its parameter, or choose another way to sign in")
		}
	case byLogin:
		auth, pasted.ClientSecret = r.oauthClient(config.AuthAuthorizationCode, present), r.field("client_secret")
		auth.AuthorizeParams, auth.AssumePKCE = present.AuthorizeParams, present.AssumePKCE
		if present.AuthorizeURL != "" { // The token_url of client credentials is no use alone.
			auth.AuthorizeURL, auth.TokenURL = present.AuthorizeURL, present.TokenURL
		}
		if auth.PerUser = r.checked("per_user"); auth.ClientID == "" && pasted.ClientSecret != "" {
			err = admin.Errorf(admin.ErrInvalid, "give the client ID to which the client secret belongs")
		}
	case byClient:
		auth, pasted.ClientSecret = r.oauthClient(config.AuthClientCredentials, present), r.field("client_secret")
		if auth.TokenURL = present.TokenURL; auth.ClientID == "" || cmp.Or(pasted.ClientSecret, auth.ClientSecret, auth.PrivateKey) == "" {
			err = admin.Errorf(admin.ErrInvalid, "give the client ID and paste the client secret, or choose another way to sign in")
		}
	case bySigV4:
		auth = config.Auth{Type: config.AuthSigV4, Service: r.field("service"), Region: r.field("region"), RoleARN: present.RoleARN}
	default:
		err = admin.Errorf(admin.ErrInvalid, "choose one of the ways to sign in")
	}
	return auth, pasted, err
}

// oauthClient keeps the present secret for the same client, and for no other.
func (r *request) oauthClient(kind config.AuthType, present config.Auth) config.Auth {
	auth := config.Auth{Type: kind, ClientID: r.field("client_id"), Scopes: r.words("scopes"), Issuer: present.Issuer, OmitResource: present.OmitResource}
	if auth.ClientID == present.ClientID {
		auth.ClientSecret, auth.PrivateKey = present.ClientSecret, present.PrivateKey
	}
	return auth
}

func changeCredential(r *request) (err error) {
	in, was := admin.UpdateServerInput{Clear: []string{"auth"}}, signInOf(r.entry())
	if in.Auth, in.Pasted, err = r.credential(was.Auth); err != nil {
		return err
	}
	if was.Header != "" {
		in.RemoveHeaders = []string{was.Header}
	} else if was.Parameter != "" {
		in.RemoveQuery = []string{was.Parameter}
	}
	if r.field("auth") == "" {
		return r.update(in, "Removed the credential of "+r.id()+"."+was.othersIn(r.entry()))
	}
	return r.update(in, "Changed how the gateway signs in to "+r.id()+".")
}

// replaceSecret names the configuration's version, since that says where the value will go.
func replaceSecret(r *request) error {
	in := admin.SetSecretInput{Name: r.field("name"), Value: r.field("token"), Replace: true, IfVersion: r.edit().IfVersion}
	stored, err := r.admin.SetSecret(r.ctx, r.operator, in)
	if err != nil {
		return err
	}
	return r.done(serverAddress(r.id()), notice{Text: "Stored the secret " + stored.Name + "."})
}
