// The discovery function stores what servers offer, and on a schedule lists those that announce themselves.
package main

import (
	"github.com/aws/aws-lambda-go/lambda"

	"mcpgate/internal/fleet"
	"mcpgate/internal/host/lambda/cloud"
)

func main() {
	instance := cloud.Start(cloud.WithCloudMap)
	lambda.Start(instance.Worker(fleet.JobDiscover, instance.FindAnnounced))
}
