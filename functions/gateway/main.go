// The gateway function serves the MCP endpoints.
package main

import (
	"github.com/aws/aws-lambda-go/lambda"

	"mcpgate/internal/host/lambda/cloud"
)

func main() {
	instance := cloud.Start()
	lambda.Start(instance.FrontDoor.Serve(instance.GatewayHandler(), instance.Logger))
}
