package standin

import (
	_ "embed" // for the sample configuration
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
)

// What the files in events/ hold. These open nothing but a stand-in.
const (
	AdminToken = "sample-admin-token-for-local-use-only"
	Key        = "sample-agent-key-for-local-use-only"
	// Address is where a container finds the sample upstream.
	Address = "host.docker.internal:5050"
)

//go:embed sample.yaml
var sample string

// Sample returns the sample configuration and its key, for an upstream at the given host and port.
func Sample(address string) (admin.ApplyInput, error) {
	in := admin.ApplyInput{File: admin.File{Name: "sample.yaml", Data: []byte(strings.ReplaceAll(sample, Address, address))}}
	doc, err := configfile.Parse(in.File.Name, in.File.Data, config.Environment{})
	if err == nil {
		in.Keys, err = admin.KeyHashes(doc, func(string) string { return Key })
	}
	return in, err
}
