package admin

// A Ref names one thing by its id.
type Ref struct {
	ID string `json:"-" path:"id"`
}

// An EditRef names the one thing that an edit is about.
type EditRef struct {
	ID string `json:"-" path:"id"`
	EditOptions
}

// A ServerQuery lists something of one server, or of all.
type ServerQuery struct {
	Server string `json:"server,omitzero"`
	Paging
}

// checkServerID keeps outside text that cannot be an id from reaching the store as a key.
func checkServerID(id string) error {
	if !isKeyText(id) {
		return Errorf(ErrInvalid, "%.64q is not the id of a server", id)
	}
	return nil
}
