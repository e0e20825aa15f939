// The discovery function stores what servers offer, and on a schedule lists those that announce themselves.
package main

import (
	"github.com/aws/aws-lambda-go/lambda"

	"mcpgate/internal/fleet"
	"mcpgate/internal/host/app/discoveryapp"
	"mcpgate/internal/host/lambda/cloud"
)

func main() {
	instance := cloud.Start()
	discoveryapp.ReadOpenAPI(instance.App)
	lambda.Start(instance.Worker(fleet.JobDiscover, discoveryapp.FindAnnounced(instance.App)))
}
