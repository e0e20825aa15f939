// The gateway function serves the MCP endpoints.
package main

import (
	"github.com/aws/aws-lambda-go/lambda"

	"mcpgate/internal/host/app/gatewayapp"
	"mcpgate/internal/host/lambda/cloud"
)

func main() {
	instance := cloud.Start()
	handler := gatewayapp.Handler(instance.App, gatewayapp.New(instance.App))
	lambda.Start(instance.FrontDoor.Serve(handler, instance.Logger))
}
