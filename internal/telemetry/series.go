package telemetry

import (
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"mcpgate/internal/mcp/wire"
)

// A seriesKey is all that decides a measurement's attributes.
type seriesKey struct {
	method, url, name, server, outcome, failure string
	revision                                    wire.Revision
	isError                                     bool
	code                                        int64
}

const maxCachedSeries = 4096

// A seriesCache saves building and sorting the same attributes for every request.
type seriesCache struct {
	mu      sync.Mutex
	options map[seriesKey][]metric.RecordOption
}

func (c *seriesCache) of(o *Operation, result Result) []metric.RecordOption {
	key := seriesKey{method: o.method, url: o.url, name: o.call.Name, server: o.call.Server, outcome: o.call.Outcome, failure: result.Failure, revision: o.revision}
	if key.isError = result.Error != nil; key.isError {
		key.code = result.Error.Code
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	options := c.options[key]
	if options == nil {
		if c.options == nil || len(c.options) == maxCachedSeries {
			c.options = map[seriesKey][]metric.RecordOption{}
		}
		options = []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(slices.Concat(o.attributes(), errorAttributes(result, true))...))}
		c.options[key] = options
	}
	return options
}
