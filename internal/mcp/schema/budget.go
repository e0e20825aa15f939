package schema

import (
	"context"
	"fmt"
	"time"

	"mcpgate/internal/mcp/wire"
)

// A step is about the work of applying one subschema to one small value.
const (
	baseSteps         = 1_000_000
	stepsPerSubschema = 1_000
	stepsPerByte      = 64
	bytesPerStep      = 16 // of a string or a number that is read
)

// Only a clock can bound the matching of patterns. This is for all of one check's matches.
const (
	baseMatchTime    = 3 * time.Second
	matchTimePerByte = 4 * time.Microsecond
)

// A budget is the work that one check may do. The same schema and arguments take the same steps on any machine.
type budget struct {
	ctx          context.Context
	spent, limit int
	nextLook     int // when to look at the limit and the context again
	matchTime    time.Duration
	// A pattern that could not be read is taken to match, unless unreadFail is set.
	metUnread, unreadFail bool
}

func newBudget(ctx context.Context, subschemas, argumentBytes int) budget {
	return budget{
		ctx:       ctx,
		limit:     baseSteps + stepsPerSubschema*subschemas + stepsPerByte*argumentBytes,
		matchTime: baseMatchTime + matchTimePerByte*time.Duration(argumentBytes),
	}
}

func (b *budget) spend(steps int) {
	const stepsPerLook = 1 << 12
	if b.spent += steps; b.spent < b.nextLook+stepsPerLook {
		return
	}
	if b.nextLook = b.spent; b.spent > b.limit {
		giveUp("it takes more than the %d steps that this schema and arguments of this size are given", b.limit)
	}
	b.checkContext()
}

// read spends what it takes to step over a value.
func (b *budget) read(v wire.Node) {
	if v.IsContainer() {
		b.spend(1)
	} else {
		b.spend(1 + len(v.Raw())/bytesPerStep)
	}
}

func (b *budget) checkContext() {
	if err := b.ctx.Err(); err != nil {
		panic(stop{err})
	}
}

// A stop is the panic that ends a check without a verdict. A false would not do: "not" would turn it into a pass.
type stop struct{ err error }

func giveUp(format string, args ...any) {
	panic(stop{fmt.Errorf("%w: %s", ErrTooCostly, fmt.Sprintf(format, args...))})
}

func untilStopped(run func()) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case stop:
			err = failure.err
		default:
			err = fmt.Errorf("%w: the validator failed", ErrTooCostly)
		}
	}()
	run()
	return nil
}
