package config

// A Filter finds something in what passes between a caller and a server.
type Filter struct {
	ID string `json:"id"`
}
