// Package discoveryapp wires what only discovery needs: the reader of OpenAPI documents, and the search for servers that announce themselves.
package discoveryapp

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/servicediscovery"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"mcpgate/internal/fleet/announce"
	"mcpgate/internal/host/app"
)

// FindAnnounced returns the job that lists the configured Cloud Map and DNS sources, and stores what they announce.
func FindAnnounced(a *app.App) func(context.Context) error {
	findings := announce.Findings{State: a.Tables.State, Now: a.Now}
	finder := &announce.Finder{CloudMap: func(ctx context.Context) (*servicediscovery.Client, error) {
		sdkConfig, err := a.AWS(ctx)
		if sdkConfig.BaseEndpoint != nil {
			sdkConfig.APIOptions = append(sdkConfig.APIOptions, keepHost)
		}
		return servicediscovery.NewFromConfig(sdkConfig), err
	}}
	return func(ctx context.Context) error {
		view, err := a.View(ctx)
		if err != nil {
			return err
		}
		return findings.Refresh(ctx, view, finder)
	}
}

// keepHost stops the SDK from putting "data-" before the host of an endpoint that was given to it.
func keepHost(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("KeepHost",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			return next.HandleInitialize(smithyhttp.DisableEndpointHostPrefix(ctx, true), in)
		}), middleware.Before)
}
