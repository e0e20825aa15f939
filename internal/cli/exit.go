package cli

import (
	"context"
	"errors"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/config"
	"mcpgate/internal/host/local"
)

// The exit codes. Scripts depend on them, so none ever changes.
const (
	exitOK          = 0
	exitError       = 1
	exitFound       = 2 // a check ran, and found changes or problems
	exitUnavailable = 3
	exitDenied      = 4
	exitInterrupted = 130
)

// errFound ends a check whose findings are already printed.
var errFound = errors.New("the check found something")

// exit reports a command's failure, and returns its exit code.
func (c *cli) exit(ctx context.Context, cmd *cobra.Command, err error) int {
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errFound):
		return exitFound
	case ctx.Err() != nil:
		c.notes.Line("Interrupted.")
		return exitInterrupted
	}
	c.report(err)
	if !c.started {
		c.notes.Line("See `%s --help`.", cmd.CommandPath())
	}
	switch {
	case cmd.Name() == "plan": // Its callers are promised 0, 1 or 2.
	case errors.Is(err, admin.ErrUnauthenticated), errors.Is(err, admin.ErrForbidden):
		return exitDenied
	case errors.Is(err, admin.ErrUnavailable), errors.Is(err, admin.ErrUnaudited), errors.Is(err, local.ErrNotRunning), c.client != nil && unreachable(err):
		return exitUnavailable
	}
	return exitError
}

func unreachable(err error) bool {
	_, failed := errors.AsType[*net.OpError](err)
	return failed || errors.Is(err, context.DeadlineExceeded)
}

func (c *cli) report(err error) {
	label := terminal.Red.Of("error:")
	if problems, ok := errors.AsType[config.Problems](err); ok {
		for _, problem := range problems {
			c.notes.Line("%s", problem)
		}
		c.notes.Line("%s the configuration has %s, so nothing was changed", label, count(len(problems), "problem"))
		return
	}
	failure, _ := errors.AsType[*admin.Error](err)
	if failure != nil {
		c.notes.Diff(failure.Diff)
	}
	first, rest, _ := strings.Cut(err.Error(), "\n")
	c.notes.Line("%s %s", label, first)
	c.notes.Block("  ", rest)
	switch {
	case errors.Is(err, admin.ErrUnconfirmed):
		c.notes.Line("To confirm, repeat the command with --confirm.")
	case errors.Is(err, admin.ErrUnauthenticated):
		c.notes.Line("Set %s to the present admin token, or to an operator's key.", tokenVariable)
	}
}
