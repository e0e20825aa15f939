package schema

import (
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// The steps bound a check's memory, since each may leave an error behind. The timeout bounds steps that are slow.
const (
	baseSteps    = 100_000
	stepsPerByte = 50
	maxSteps     = 1_000_000
	checkTimeout = 3 * time.Second
)

// A budget is the work that one check may still do. It reads the real clock, as it measures real work.
type budget struct {
	steps    int
	deadline time.Time
}

// budgetExceeded is the panic that ends a check, and says why. An ordinary validation error would not do:
// "not" would turn it into a pass.
type budgetExceeded string

func (b *budget) reset(argumentBytes int) {
	b.steps, b.deadline = min(maxSteps, baseSteps+stepsPerByte*argumentBytes), time.Now().Add(checkTimeout)
}

func (b *budget) spend(steps int) {
	if b.steps -= steps; b.steps < 0 || time.Until(b.deadline) < 0 {
		panic(budgetExceeded("it takes too much work; send smaller or simpler arguments"))
	}
}

// meter makes node spend from b. The hook is its format, which the validator
// runs before any subschema. That also leaves formats as mere annotations.
func (b *budget) meter(node *jsonschema.Schema) {
	if node.Enum != nil || node.Const != nil { // These run before the format, and can be slow.
		node.AllOf = append(node.AllOf, &jsonschema.Schema{Location: node.Location, Enum: node.Enum, Const: node.Const})
		node.Enum, node.Const = nil, nil
	}
	steps := 1 + len(inPlaceSubschemas(node)) + len(node.Required)/16 + len(node.DependentRequired) + len(node.Dependencies)
	node.Format = &jsonschema.Format{Validate: func(value any) error {
		switch value := value.(type) {
		case object:
			b.spend(steps + len(value))
		case []any:
			b.spend(steps + len(value))
		default:
			b.spend(steps)
		}
		return nil
	}}
}
