package discoveryapp

import (
	"mcpgate/internal/host/app"
	"mcpgate/internal/upstream/openapi"
)

// ReadOpenAPI lets the instance's discoveries compile documents.
func ReadOpenAPI(a *app.App) { a.Fleet.Compile = openapi.Compile }
