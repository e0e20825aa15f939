package rule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"
)

var (
	entityTypes = []string{TypeAgent, TypeTenant, TypeAction, TypeServer, TypeTool, TypePrompt, TypeResource}
	actions     = []string{ActionCall, ActionGetPrompt, ActionReadResource, ActionComplete}
	effects     = []string{"read", "write", "destructive"}
)

const attributeMarked = "marked"

// variableModel returns the attributes of a variable, the types that it can have, and the type that it is in.
func variableModel(variable string) (attributes, kinds []string, parent string) {
	switch variable {
	case "principal":
		return []string{"agent", "tenant", "person", "issuer", "subject", "scopes", attributeGroups, attributeMarked}, []string{TypeAgent}, TypeTenant
	case "resource":
		return []string{"server", "name", "effect"}, []string{TypeTool, TypePrompt, TypeResource}, TypeServer
	case "action":
		return nil, []string{TypeAction}, TypeAction
	}
	return []string{"arguments"}, nil, ""
}

func explainSyntax(text string, err error) error {
	if fraction := regexp.MustCompile(`[<>=+*-]\s*(\d+\.\d+)`).FindStringSubmatch(text); fraction != nil {
		return fmt.Errorf("%w; Cedar writes the number %s as decimal(%q)", err, fraction[1], fraction[1])
	}
	return err
}

// inspect checks a policy against the model, and notes what it names.
func (r *Rule) inspect(policy *ast.Policy) (err error) {
	if policy.Effect == ast.EffectPermit {
		return errors.New("a rule cannot permit: grant tools with a tenant's allow_servers or allow_tools, and write an exception as forbid (...) unless { ... }")
	}
	for _, condition := range policy.Conditions {
		if kind := kindOf(condition.Body); kind != "" && kind != "boolean" {
			return fmt.Errorf("a condition must be true or false, but this one is a %s", kind)
		}
	}
	r.uses = append(r.uses, Use{})
	ast.Inspect(eval.PolicyToNode(policy), func(node ast.IsNode) bool {
		path, isArgument := argumentPath(node)
		if has, ok := node.(ast.NodeTypeHas); ok {
			if path, isArgument = argumentPath(has.Arg); isArgument {
				path = append(path, string(has.Value))
			}
		}
		use := &r.uses[len(r.uses)-1]
		if len(path) > 0 {
			use.Arguments = append(use.Arguments, strings.Join(path, "."))
		}
		switch n := node.(type) {
		case ast.NodeTypeEquals:
			use.Names = slices.Concat(use.Names, namesBeside(n.Left, n.Right), namesBeside(n.Right, n.Left))
		case ast.NodeTypeContains:
			use.Names = append(use.Names, namesBeside(n.Right, n.Left)...)
		}
		if isArgument || err != nil {
			return false
		}
		err = r.inspectNode(node)
		return !isContextHas(node)
	})
	return err
}

func isContextHas(node ast.IsNode) bool {
	has, ok := node.(ast.NodeTypeHas)
	return ok && variableOf(has.Arg) == "context"
}

func (r *Rule) inspectNode(node ast.IsNode) error {
	if groups, _ := groupTest(node); groups != nil {
		r.groups = append(r.groups, groups...)
		r.otherGroupReads-- // Its operand comes next.
	} else if readsGroups(node) {
		r.otherGroupReads++
	}
	switch n := node.(type) {
	case ast.NodeTypeVariable:
		if n.Name == "context" {
			return errors.New("context cannot be used whole; write context.arguments")
		}
	case ast.NodeValue:
		return r.inspectValue(n.Value)
	case ast.NodeTypeAccess:
		return r.inspectAttribute(n.StrOpNode)
	case ast.NodeTypeHas:
		return r.inspectAttribute(n.StrOpNode)
	case ast.NodeTypeRecord:
		for _, element := range n.Elements {
			r.fields = append(r.fields, string(element.Key))
		}
	case ast.NodeTypeEquals:
		return errors.Join(checkEquality(n.Left, n.Right), checkEquality(n.Right, n.Left), checkKinds(n.BinaryNode))
	case ast.NodeTypeNotEquals:
		return errors.Join(checkEquality(n.Left, n.Right), checkEquality(n.Right, n.Left), checkKinds(n.BinaryNode))
	case ast.NodeTypeIn:
		return checkMembership(n.Left, n.Right)
	case ast.NodeTypeIs:
		return checkType(n)
	case ast.NodeTypeIsIn:
		return errors.Join(checkType(n.NodeTypeIs), checkMembership(n.Left, n.Entity))
	case ast.NodeTypeContains:
		if _, isSet := n.Right.(ast.NodeTypeSet); readsGroups(n.Left) && (isSet || kindOf(n.Right) != "" && kindOf(n.Right) != "string") {
			return errors.New(`a group is a string; write principal.groups.contains("name"), or containsAny(["a", "b"]) for several`)
		}
		if kindOf(n.Left) == "string" {
			return errors.New(`contains works on a set; for part of a string write like "*part*"`)
		}
	case ast.NodeTypeHasTag, ast.NodeTypeGetTag:
		return errors.New("nothing has tags; use attributes")
	case ast.NodeTypeExtensionCall:
		if len(n.Args) == 1 && kindOf(n.Args[0]) == "string" && literalOf(n.Args[0]) != nil {
			_, err := eval.Eval(n, eval.Env{})
			return err
		}
	}
	if left, right, holds := ordering(node); holds != nil && (kindOf(left) == "string" || kindOf(right) == "string") {
		return errors.New(`strings have no order; write a number without quotes, as 500 or decimal("500.5")`)
	}
	return nil
}

func (r *Rule) inspectValue(value types.Value) error {
	switch v := value.(type) {
	case types.Set:
		for element := range v.All() {
			if err := r.inspectValue(element); err != nil {
				return err
			}
		}
	case types.EntityUID:
		entity := Entity{string(v.Type), string(v.ID)}
		if entity.Type == "Group" {
			return fmt.Errorf("there is no entity type Group; write principal.groups.contains(%q)", entity.ID)
		}
		if !slices.Contains(entityTypes, entity.Type) {
			return fmt.Errorf("there is no entity type %s; use %s", entity.Type, strings.Join(entityTypes, ", "))
		}
		if entity.Type == TypeAction && !slices.Contains(actions, entity.ID) {
			return fmt.Errorf("there is no action %q; use %s, and resource.effect for what a tool does", entity.ID, strings.Join(actions, ", "))
		}
		if use := &r.uses[len(r.uses)-1]; entity.Type == TypeTool {
			use.Tools = append(use.Tools, entity.ID)
		} else if entity.Type == TypeServer {
			use.Servers = append(use.Servers, entity.ID)
		}
		if !slices.Contains(r.entities, entity) {
			r.entities = append(r.entities, entity)
		}
	}
	return nil
}

func (r *Rule) inspectAttribute(n ast.StrOpNode) error {
	variable, name := variableOf(n.Arg), string(n.Value)
	r.personal = r.personal || name == "agent" || name == "person"
	r.readsScopes = r.readsScopes || variable == "principal" && name == "scopes"
	r.readsMark = r.readsMark || variable == "principal" && name == attributeMarked
	if variable == "" {
		if _, direct := argumentPath(n.Arg); !direct {
			r.fields = append(r.fields, name)
		}
		return nil
	}
	attributes, _, _ := variableModel(variable)
	switch {
	case slices.Contains(attributes, name):
		return nil
	case name == attributeMarked:
		return errors.New("the mark is the caller's; write principal.marked")
	case variable == "context":
		return fmt.Errorf("context has no attribute %q; an argument is context.arguments.%s", name, name)
	case variable == "action":
		return errors.New(`action has no attributes; write action == Action::"call"`)
	}
	return fmt.Errorf("%s has no attribute %q; it has %s", variable, name, strings.Join(attributes, ", "))
}

// checkEquality refuses a comparison of subject with a constant that it can never equal.
func checkEquality(subject, constant ast.IsNode) error {
	value := literalOf(constant)
	if access, ok := subject.(ast.NodeTypeAccess); ok && variableOf(access.Arg) == "resource" && access.Value == "effect" {
		if text, ok := value.(types.String); ok && !slices.Contains(effects, string(text)) {
			return fmt.Errorf("there is no effect %q; use %s", string(text), strings.Join(effects, ", "))
		}
	}
	variable := variableOf(subject)
	_, kinds, parent := variableModel(variable)
	entity, isEntity := value.(types.EntityUID)
	switch {
	case value == nil || kinds == nil || slices.Contains(kinds, string(entity.Type)):
		return nil
	case isEntity && string(entity.Type) == parent:
		return fmt.Errorf("%s never equals a %s; write %s in %s", variable, parent, variable, entity)
	}
	return fmt.Errorf(`%s never equals %s; compare it with one like %s::"name"`, variable, value.MarshalCedar(), kinds[0])
}

func checkKinds(n ast.BinaryNode) error {
	if left, right := kindOf(n.Left), kindOf(n.Right); left != "" && right != "" && left != right {
		return fmt.Errorf("a %s never equals a %s", left, right)
	}
	return nil
}

func checkMembership(member, group ast.IsNode) error {
	if _, isArgument := argumentPath(member); isArgument || kindOf(member) != "" {
		return errors.New(`in works on entities; for other values write ["a", "b"].contains(value)`)
	}
	variable := variableOf(member)
	_, kinds, parent := variableModel(variable)
	if entity, ok := literalOf(group).(types.EntityUID); ok && kinds != nil && !slices.Contains(append(kinds, parent), string(entity.Type)) {
		return fmt.Errorf("%s is never in a %s; it is in a %s", variable, entity.Type, parent)
	}
	return nil
}

func checkType(n ast.NodeTypeIs) error {
	variable := variableOf(n.Left)
	if _, kinds, _ := variableModel(variable); kinds != nil && !slices.Contains(kinds, string(n.EntityType)) {
		return fmt.Errorf("%s is never a %s; it is one of %s", variable, n.EntityType, strings.Join(kinds, ", "))
	}
	return nil
}

// kindOf names the type of a constant or of an attribute of the model, and is "" for anything else.
func kindOf(node ast.IsNode) string {
	if access, ok := node.(ast.NodeTypeAccess); ok {
		attributes, kinds, _ := variableModel(variableOf(access.Arg))
		switch {
		case kinds == nil || !slices.Contains(attributes, string(access.Value)):
			return ""
		case access.Value == "scopes" || access.Value == attributeGroups:
			return "set"
		case access.Value == attributeMarked:
			return "boolean"
		}
		return "string"
	}
	switch literalOf(node).(type) {
	case types.String:
		return "string"
	case types.Long:
		return "number"
	case types.Boolean:
		return "boolean"
	}
	return ""
}
