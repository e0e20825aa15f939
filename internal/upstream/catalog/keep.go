package catalog

import "context"

// Keep ends a discovery that reached the server and was not let in to list it. The stored catalog is served
// as it is: also if it was withdrawn, unless that was for what the server listed.
func (d *Discovery) Keep(ctx context.Context) error {
	return d.store.replace(ctx, d.server.ID, d.stillCurrent, func(head *Head) (*content, error) {
		if head.Failure != FaultSchema {
			head.Failure, head.Failures = "", 0
		}
		return nil, d.claim(head)
	})
}
