// The auth function is the authorization server that clients see where an issuer has front: true.
package main

import (
	"github.com/aws/aws-lambda-go/lambda"

	"mcpgate/internal/host/app/authapp"
	"mcpgate/internal/host/lambda/cloud"
)

func main() {
	instance := cloud.Start()
	lambda.Start(instance.FrontDoor.Buffered().Serve(authapp.Handler(instance.App), instance.Logger))
}
