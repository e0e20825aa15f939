package identity

// RedirectURIs returns those to register at an issuer with front: true, given the addresses of
// the authorization server and of the gateway's pages. The clients' comes first.
func RedirectURIs(auth, admin string) []string {
	return []string{auth + AuthPrefix + "callback", admin + "/me/callback", admin + "/console/callback", admin + "/connect/signin"}
}
