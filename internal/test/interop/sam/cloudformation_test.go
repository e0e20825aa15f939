//go:build interop

package sam_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"
)

const bucket = "artifacts"

// cloudFormation stands in for the service as far as `sam deploy` and `--stack` need it. It makes no resource:
// it notes what it is asked, and once a change set is executed it shows that stack with the outputs that it was given.
type cloudFormation struct {
	url, outputs string

	mu        sync.Mutex
	actions   map[string]bool
	changeSet url.Values
	deployed  map[string]bool
}

func newCloudFormation(t *testing.T, adminURL, tokenSecret string) *cloudFormation {
	c := &cloudFormation{
		outputs: output("AdminUrl", adminURL) + output("AdminTokenSecret", tokenSecret),
		actions: map[string]bool{}, deployed: map[string]bool{},
	}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func output(key, value string) string {
	return fmt.Sprintf("<member><OutputKey>%s</OutputKey><OutputValue>%s</OutputValue></member>", key, value)
}

func (c *cloudFormation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	action, name := r.FormValue("Action"), r.FormValue("StackName")
	c.actions["cloudformation:"+action] = true
	result, ok := c.answer(action, name, r.Form)
	if !ok {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, "<ErrorResponse><Error><Code>ValidationError</Code><Message>Stack with id %s does not exist</Message></Error></ErrorResponse>", name)
		return
	}
	fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>", action, result)
}

func (c *cloudFormation) answer(action, name string, form url.Values) (result string, ok bool) {
	const described = "<Stacks><member><StackName>%s</StackName><StackStatus>CREATE_COMPLETE</StackStatus><Tags>%s</Tags><Outputs>%s</Outputs></member></Stacks>"
	switch action {
	case "DescribeStacks":
		if name == "aws-sam-cli-managed-default" {
			return fmt.Sprintf(described, name, "<member><Key>ManagedStackSource</Key><Value>AwsSamCli</Value></member>", output("SourceBucket", bucket)), true
		}
		return fmt.Sprintf(described, name, "", c.outputs), c.deployed[name]
	case "GetTemplateSummary":
		return "<Parameters/>", c.deployed[name]
	case "CreateChangeSet":
		c.changeSet = form
		return "<Id>change</Id>", true
	case "DescribeChangeSet":
		if c.deployed[name] {
			return "<Status>FAILED</Status><StatusReason>The submitted information didn't contain changes.</StatusReason>", true
		}
		return "<Status>CREATE_COMPLETE</Status><Changes/>", true
	case "ExecuteChangeSet":
		c.deployed[name] = true
		return "", true
	case "DescribeStackEvents":
		status, at := "REVIEW_IN_PROGRESS", time.Unix(1e9, 0)
		if c.deployed[name] {
			status, at = "CREATE_COMPLETE", at.Add(time.Minute)
		}
		return fmt.Sprintf(`<StackEvents><member><EventId>%[1]s</EventId><ResourceStatus>%[1]s</ResourceStatus><Timestamp>%[2]s</Timestamp>
			<ResourceType>AWS::CloudFormation::Stack</ResourceType><StackName>%[3]s</StackName><LogicalResourceId>%[3]s</LogicalResourceId>
			<StackId>id</StackId><PhysicalResourceId>id</PhysicalResourceId></member></StackEvents>`, status, at.UTC().Format(time.RFC3339), name), true
	}
	return "", false
}

// add makes a stack that is already up to date.
func (c *cloudFormation) add(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deployed[name] = true
}

// asked returns the actions since it was last called, and the last change set with its parameters by name.
func (c *cloudFormation) asked() (actions map[string]bool, changeSet url.Values) {
	c.mu.Lock()
	defer c.mu.Unlock()
	actions, c.actions = c.actions, map[string]bool{}
	for i := 1; c.changeSet.Has(fmt.Sprintf("Parameters.member.%d.ParameterKey", i)); i++ {
		member := fmt.Sprintf("Parameters.member.%d.Parameter", i)
		c.changeSet.Set(c.changeSet.Get(member+"Key"), c.changeSet.Get(member+"Value"))
	}
	return actions, c.changeSet
}
