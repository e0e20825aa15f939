package gateway_test

import (
	"mcpgate/internal/test/gatetest"
)

const call = "tools/call"

type setup = gatetest.Setup

var tools, notes = gatetest.Tools, gatetest.Notes
