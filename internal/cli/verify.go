package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/cli/terminal"
)

func (c *cli) verify() *cobra.Command {
	var since time.Time
	cmd := c.remote("verify", "Compare the records with their seals; exits 2 if they differ", "mcpgate audit verify\nmcpgate audit verify --since 7d",
		func(ctx context.Context, _ []string) error {
			found, err := c.verifyToEnd(ctx, since)
			if err := c.show(found, err, func() { c.printVerification(found) }); err != nil || found.Intact {
				return err
			}
			return errFound
		})
	timeFlag(cmd, &since, "since", "from `TIME` on", false)
	return cmd
}

// verifyToEnd resumes as often as a request runs out of time.
func (c *cli) verifyToEnd(ctx context.Context, since time.Time) (total audit.Verification, _ error) {
	defer c.notes.EndProgress()
	for {
		c.notes.Progress("Verifying from %s…", cmp.Or(localTime(since), "the start"))
		part, err := api.Verify(ctx, c.client, admin.VerifyInput{Since: since})
		if err != nil {
			return total, err
		}
		part.Problems, part.ClockFaults = appendNew(total.Problems, part.Problems), appendNew(total.ClockFaults, part.ClockFaults)
		part.Seals, part.Records, part.Expired = part.Seals+total.Seals, part.Records+total.Records, part.Expired+total.Expired
		part.Future += total.Future
		part.Intact, part.NothingChecked = part.Intact && len(part.Problems) == 0, part.Records == 0
		if total = part; !part.Resume.After(since) {
			return total, nil
		}
		since = part.Resume
	}
}

// appendNew leaves out what an earlier request has reported.
func appendNew[T comparable](known, found []T) []T {
	return append(known, slices.DeleteFunc(found, func(one T) bool { return slices.Contains(known, one) })...)
}

func (c *cli) printVerification(v audit.Verification) {
	for _, problem := range v.Problems {
		c.out.Line("%s %s", terminal.Red.Of(problem.Kind+":"), problem.Message)
	}
	for _, fault := range v.ClockFaults {
		c.out.Line("%s %s", terminal.Yellow.Of("clock:"), fault.Message)
	}
	verdict := terminal.Green.Of("Intact")
	if !v.Intact {
		verdict = terminal.Red.Of(cmp.Or(when(len(v.Problems) > 0, count(len(v.Problems), "problem")), "Not finished"))
	}
	if v.Intact && v.NothingChecked {
		c.out.Line("%s: no sealed record was found to compare.", terminal.Yellow.Of("Nothing was checked"))
	} else {
		c.out.Line("%s: compared %s with %s.", verdict, count(v.Records, "record"), count(v.Seals, "seal"))
	}
	fields := c.out.Table()
	fields.Field("Stopped at", localTime(v.Resume))
	fields.Field("Sealed through", cmp.Or(localTime(v.Status.Through), "nothing yet"))
	fields.Field("Not yet sealed", when(v.UnsealedCapped, "more than ")+count(v.Unsealed, "record"))
	fields.Field("In the future", when(v.Future > 0, count(v.Future, "record")))
	fields.Field("Expired", when(v.Expired > 0, count(v.Expired, "record")))
	fields.Field("Newest seal", v.Status.Head)
	fields.Flush()
}
