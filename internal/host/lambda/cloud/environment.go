package cloud

import (
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/host/lambda/door"
)

// An Environment is what the template tells each function about its stack. None of it is secret.
type Environment struct {
	ConfigTable, StateTable, AuditTable string
	CheckQueue, DiscoveryQueue          string // URLs
	EventBus                            string
	MetricNamespace                     string
	FrontDoor                           door.Door

	// SecretsPath is the SSM path of what `mcpgate secrets set` stores.
	SecretsPath string
	// The ARNs of the stack's own secrets. Each role can read only those that it needs.
	AdminTokenSecret, EncryptionKeySecret, SealKeySecret, AuthKeySecret string
	// AddressPath is the SSM path of the parameters gateway, admin and auth, which hold the stack's URLs.
	// They cannot be variables: a URL depends on its function, which would then depend on the URL.
	AddressPath string
}

// Variables returns the fields by the names of their variables.
func (e *Environment) Variables() map[string]*string {
	return map[string]*string{
		"MCPGATE_CONFIG_TABLE":          &e.ConfigTable,
		"MCPGATE_STATE_TABLE":           &e.StateTable,
		"MCPGATE_AUDIT_TABLE":           &e.AuditTable,
		"MCPGATE_CHECK_QUEUE":           &e.CheckQueue,
		"MCPGATE_DISCOVERY_QUEUE":       &e.DiscoveryQueue,
		"MCPGATE_EVENT_BUS":             &e.EventBus,
		"MCPGATE_METRIC_NAMESPACE":      &e.MetricNamespace,
		"MCPGATE_FRONT_DOOR":            (*string)(&e.FrontDoor),
		"MCPGATE_SECRETS_PATH":          &e.SecretsPath,
		"MCPGATE_ADMIN_TOKEN_SECRET":    &e.AdminTokenSecret,
		"MCPGATE_ENCRYPTION_KEY_SECRET": &e.EncryptionKeySecret,
		"MCPGATE_SEAL_KEY_SECRET":       &e.SealKeySecret,
		"MCPGATE_AUTH_KEY_SECRET":       &e.AuthKeySecret,
		"MCPGATE_ADDRESS_PATH":          &e.AddressPath,
	}
}

func readEnvironment(getenv func(string) string) (e Environment, err error) {
	var missing []string
	for name, field := range e.Variables() {
		if *field = getenv(name); *field == "" {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		return e, fmt.Errorf("not set: %s; template.yaml sets them on AWS, and `make local` writes them to a file for `sam local invoke`", strings.Join(missing, ", "))
	}
	_, err = door.Parse(string(e.FrontDoor))
	return e, err
}
