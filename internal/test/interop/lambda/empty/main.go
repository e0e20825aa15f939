// Command empty is a Go Lambda that does nothing. The gateway's cold start is measured against it.
package main

import "github.com/aws/aws-lambda-go/lambda"

func main() { lambda.Start(func() {}) }
