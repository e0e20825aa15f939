//go:build unix

package growth

import (
	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
)

func init() {
	operations = append(operations,
		operation{"Access page", page("access")},
		operation{"agents list", command("agents", "list")},
		operation{"API servers", request(api.Servers, admin.Paging{})},
	)
}
