// The admin function serves the admin API, the console and the pages that connect accounts.
package main

import (
	"github.com/aws/aws-lambda-go/lambda"

	"mcpgate/internal/host/lambda/cloud"
)

func main() {
	instance := cloud.Start()
	lambda.Start(instance.FrontDoor.Buffered().Serve(instance.AdminHandler(), instance.Logger))
}
