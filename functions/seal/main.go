// The seal function chains the audit log's windows.
package main

import (
	"github.com/aws/aws-lambda-go/lambda"

	"mcpgate/internal/host/lambda/cloud"
)

func main() {
	lambda.Start(cloud.Start().SealAll)
}
