package fleet

import (
	"context"
	"errors"
	"math"
	"time"

	"mcpgate/internal/config"
)

// A documentError is a fault of a REST API's document, or of the place that serves it. It says nothing of the API.
type documentError struct{ error }

func (e documentError) Error() string {
	return "its OpenAPI document cannot be used: " + e.error.Error()
}
func (e documentError) Unwrap() error { return e.error }

// documentTimeout is the least that fetching a document may take. A server's own timeout is set for its calls.
const documentTimeout = time.Minute

func (in *inspection) pingAPI(ctx context.Context) error {
	began := in.fleet.Now()
	defer func() { in.latency = in.fleet.Now().Sub(began) }()
	return in.fleet.Upstream.Ping(ctx, in.target())
}

// compileAPI is what listing is to an MCP server.
func (in *inspection) compileAPI(ctx context.Context, timeout time.Duration) error {
	f := in.fleet
	if f.Compile == nil {
		return errors.New("this function cannot read OpenAPI documents")
	}
	document, err := in.document(ctx, timeout)
	if err != nil {
		return err
	}
	// The compiler has a bound of its own, which leaves out the wait for other documents.
	left, err := fitTimeout(ctx, math.MaxInt64)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	api, err := f.Compile(ctx, document, in.server, in.view.Settings.Limits.ToolsPerServer)
	switch {
	case err == nil:
		in.listing.AddAPI(api)
	case ctx.Err() != nil:
		return errOutOfTime
	default:
		return documentError{err}
	}
	return nil
}

func (in *inspection) document(ctx context.Context, timeout time.Duration) ([]byte, error) {
	if !in.server.HasOpenAPIFile() {
		timeout, err := fitTimeout(ctx, max(timeout, documentTimeout))
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		document, err := in.fleet.Upstream.ReadOpenAPI(ctx, in.target())
		if err != nil {
			return nil, documentError{err}
		}
		return document, nil
	}
	document, err := in.fleet.Config.OpenAPI(ctx, in.server.OpenAPIDigest)
	if errors.Is(err, config.ErrNoOpenAPI) {
		return nil, documentError{err}
	}
	return document, err
}
