// The admin function serves the admin API, the console and the pages that connect accounts.
package main

import (
	"github.com/aws/aws-lambda-go/lambda"

	"mcpgate/internal/host/app/adminapp"
	"mcpgate/internal/host/lambda/cloud"
)

func main() {
	instance := cloud.Start()
	handler := adminapp.Handler(instance.App, adminapp.New(instance.App))
	lambda.Start(instance.FrontDoor.Buffered().Serve(handler, instance.Logger))
}
