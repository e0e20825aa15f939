//go:build interop

package sam_test

import (
	"debug/elf"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/test/interop"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	adminToken = "an-admin-token-for-this-test"
	agentKey   = "an-agents-key-for-this-test"
	auditorKey = "an-auditors-key-for-this-test"

	configuration = `
servers:
  - {id: notes, url: %q, network: private, enabled: true, allow_tools: [%s]}
tenants:
  - {id: acme, allow_servers: [notes]}
agents:
  - {id: bot, tenant: acme, key: "${BOT_KEY}"}
operators:
  - {id: ci, role: auditor, key: "${AUDITOR_KEY}"}
`
)

// An account is what a deploy meets: moto for S3 and Secrets Manager, a stand-in for
// CloudFormation, and `mcpgate serve` where the stack's outputs say that the gateway is.
type account struct {
	gateway        *interop.Process
	gatewayURL     string
	cloudFormation *cloudFormation
	env            []string
}

func newAccount(t *testing.T) *account {
	address, moto := interop.FreeAddress(t), interop.Moto(t)
	serve := interop.Command(t, interop.Build(t, "mcpgate/cmd/mcpgate"), "serve", "--listen", address.String())
	serve.Env = append(serve.Env, "MCPGATE_ADMIN_TOKEN="+adminToken)
	a := &account{gateway: interop.Start(t, serve), gatewayURL: address.URL()}
	a.gateway.AwaitPort(address)

	secrets := secretsmanager.New(secretsmanager.Options{Region: "us-east-1", BaseEndpoint: &moto, Credentials: credentials.NewStaticCredentialsProvider("testing", "testing", "")})
	secret, err := secrets.CreateSecret(t.Context(), &secretsmanager.CreateSecretInput{Name: new("AdminToken"), SecretString: new(adminToken)})
	assert.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, moto+"/"+bucket, nil)
	assert.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	assert.NoError(t, err)
	assert.NoError(t, response.Body.Close())

	a.cloudFormation = newCloudFormation(t, a.gatewayURL, *secret.ARN)
	a.env = []string{"AWS_ENDPOINT_URL=" + moto, "AWS_ENDPOINT_URL_CLOUDFORMATION=" + a.cloudFormation.url, "BOT_KEY=" + agentKey, "AUDITOR_KEY=" + auditorKey}
	return a
}

func (a *account) command(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := inProject(t, program, args...)
	cmd.Env = append(cmd.Env, a.env...)
	return cmd
}

type step struct {
	Name, Run string
	Env       map[string]string
}

// workflowStep returns a step of the example workflow.
func workflowStep(t *testing.T, job, name string) step {
	var workflow struct {
		Jobs map[string]struct{ Steps []step }
	}
	readYAML(t, "infra/github-workflow.yml", &workflow)
	steps := workflow.Jobs[job].Steps
	i := slices.IndexFunc(steps, func(s step) bool { return s.Name == name })
	if i < 0 {
		t.Fatalf("the job %s has no step %s", job, name)
	}
	return steps[i]
}

// asGitHub runs a step as a runner would, with values for its variables and secrets.
func (a *account) asGitHub(t *testing.T, s step, values map[string]string) *exec.Cmd {
	cmd := a.command(t, "bash", "-eo", "pipefail", "-c", s.Run)
	expression := regexp.MustCompile(`\$\{\{ (?:vars|secrets)\.(\w+) \}\}`)
	for name, value := range s.Env {
		cmd.Env = append(cmd.Env, name+"="+expression.ReplaceAllStringFunc(value, func(found string) string {
			return values[expression.FindStringSubmatch(found)[1]]
		}))
	}
	return cmd
}

// The steps depend on one another, because a build is too dear to repeat.
func TestFromAMergeToAnEndpoint(t *testing.T) {
	t.Parallel()
	a, notes := newAccount(t), gatetest.Notes(t, upstreamtest.Stateless)
	file := write(t, filepath.Join(t.TempDir(), "mcpgate.yaml"), fmt.Sprintf(configuration, notes.URL, "get"))
	values := map[string]string{
		"AWS_ARTIFACT_BUCKET": bucket, "AWS_CLOUDFORMATION_ROLE": "arn:aws:iam::123456789012:role/cloudformation",
		"MCPGATE_URL": a.gatewayURL, "MCPGATE_AUDITOR_KEY": auditorKey, "MCPGATE_SMOKE_KEY": agentKey,
	}

	deploy := a.asGitHub(t, workflowStep(t, "deploy", "Deploy"), values)
	deploy.Env = append(deploy.Env, "CONFIG="+file)
	machine := elf.EM_AARCH64
	if os.Getenv("LAMBDA_ARCH") == "amd64" { // On such a host, this saves compiling everything a second time.
		deploy.Env, machine = append(deploy.Env, "LAMBDA_ARCH=amd64"), elf.EM_X86_64
	}
	assert.Contains(t, interop.Run(t, deploy), "MCP endpoint: "+a.gatewayURL+"/mcp")
	gatetest.NewClient(t, a.gatewayURL, agentKey).Call("notes__get", `{}`).Want(t, "ok")
	asked, changeSet := a.cloudFormation.asked()
	for name, want := range map[string]string{
		"StackName": "mcpgate-prod", "Stage": "prod", "Capabilities.member.1": "CAPABILITY_IAM", "RoleARN": values["AWS_CLOUDFORMATION_ROLE"],
	} {
		if got := changeSet.Get(name); got != want {
			t.Errorf("the change set's %s is %q, want %q", name, got, want)
		}
	}

	t.Run("each function is built for Lambda", func(t *testing.T) {
		functions := evaluate(t, "template.yaml").Resources("AWS::Serverless::Function")
		if len(functions) == 0 {
			t.Fatal("the template has no functions")
		}
		for _, id := range functions {
			binary, err := elf.Open(interop.Path(t, ".aws-sam/build/"+id+"/bootstrap"))
			assert.NoError(t, err)
			if libraries, _ := binary.ImportedLibraries(); binary.Machine != machine || len(libraries) > 0 {
				t.Errorf("%s is for %s, and needs %q", id, binary.Machine, libraries)
			}
			assert.NoError(t, binary.Close())
		}
	})

	t.Run("dev, with SAM's own bucket and nothing to change", func(t *testing.T) {
		a.cloudFormation.add("mcpgate-dev")
		recipe := interop.Run(t, a.command(t, "make", "--dry-run", "deploy"))
		interop.Run(t, a.command(t, "bash", "-c", regexp.MustCompile(`sam deploy .*`).FindString(recipe)))
		more, changeSet := a.cloudFormation.asked()
		if maps.Copy(asked, more); changeSet.Get("StackName") != "mcpgate-dev" || changeSet.Get("Stage") != "dev" {
			t.Errorf("the change set is %v", changeSet)
		}
	})

	t.Run("the workflow's role may ask CloudFormation what was asked, and no more", func(t *testing.T) {
		allowed := slices.DeleteFunc(granted(t, "DeployRole"), func(action string) bool { return !strings.HasPrefix(action, "cloudformation:") })
		slices.Sort(allowed)
		if got := slices.Sorted(maps.Keys(asked)); !slices.Equal(got, slices.Compact(allowed)) {
			t.Errorf("asked %q, allowed %q", got, allowed)
		}
	})

	t.Run("a plan passes with changes, and fails with an error", func(t *testing.T) {
		for _, test := range []struct {
			tools, summary string
			passes         bool
		}{{"get", "No changes", true}, {"get, put", "put", true}, {`"*"`, "error:", false}} {
			plan := a.asGitHub(t, workflowStep(t, "plan", "Plan"), values)
			plan.Dir = t.TempDir()
			write(t, filepath.Join(plan.Dir, "mcpgate.yaml"), fmt.Sprintf(configuration, notes.URL, test.tools))
			assert.NoError(t, os.Symlink(interop.Path(t, "bin"), filepath.Join(plan.Dir, "bin")))
			plan.Env = append(plan.Env, "GITHUB_STEP_SUMMARY=summary", "BOT_KEY=", "AUDITOR_KEY=")
			if printed, err := plan.CombinedOutput(); (err == nil) != test.passes {
				t.Errorf("with the tools %s the step ended in %v:\n%s", test.tools, err, printed)
			}
			summary, err := os.ReadFile(filepath.Join(plan.Dir, "summary"))
			assert.NoError(t, err)
			assert.Contains(t, string(summary), test.summary)
		}
	})

	t.Run("smoke", func(t *testing.T) {
		assert.Contains(t, interop.Run(t, a.asGitHub(t, workflowStep(t, "deploy", "Check"), values)), "Tools that this key sees", "1 server enabled")
		url := "URL=" + a.gatewayURL + "/mcp"
		assert.Contains(t, interop.Run(t, inProject(t, "make", "smoke", url)), a.gatewayURL+" answers")
		a.gateway.Stop()
		if printed, err := inProject(t, "make", "smoke", url).CombinedOutput(); err == nil || !strings.Contains(string(printed), "health") {
			t.Errorf("with the gateway down it ended in %v:\n%s", err, printed)
		}
	})
}

func TestApplyGoesWhereSAMDeployed(t *testing.T) {
	cmd := interop.Command(t, "make", "--dry-run", "--assume-old=build", "--file", interop.Path(t, "infra/deploy.mk"), "deploy", "STAGE=eu")
	write(t, filepath.Join(cmd.Dir, "samconfig.toml"), `
[eu.deploy.parameters]
stack_name = "gate" # a comment
region='eu-west-1'
# profile = "old"

[eu.global.parameters]
region = "us-west-2"
profile = "platform"

[europe.deploy.parameters]
stack_name = "other"
`)
	assert.Contains(t, interop.Run(t, cmd), "--config-env eu", "--stack gate --region eu-west-1 --profile platform")
}
