package cloud_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"mcpgate/internal/audit"
	"mcpgate/internal/egress"
	"mcpgate/internal/host/lambda/cloud"
	"mcpgate/internal/host/lambda/door"
	"mcpgate/internal/host/lambda/metric"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/telemetry"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/stack"
)

type parameters = map[string]string

func template(t *testing.T, given parameters) *stack.Stack {
	t.Helper()
	s, err := stack.Read("../../../../template.yaml", "test", given)
	assert.NoError(t, err)
	return s
}

func properties[T any](t *testing.T, s *stack.Stack, id string) (p T) {
	t.Helper()
	assert.NoError(t, s.Properties(id, &p))
	return p
}

type function struct {
	Timeout    int
	MemorySize json.Number
	Events     map[string]struct {
		Properties struct {
			Schedule, Queue       string
			FunctionResponseTypes []string
			ScalingConfig         *struct{ MaximumConcurrency json.Number }
		}
	}
}

func TestTemplateSetsTheVariablesThatTheCodeReads(t *testing.T) {
	variables, err := template(t, nil).Variables()
	assert.NoError(t, err)
	want := append(slices.Collect(maps.Keys(new(cloud.Environment).Variables())), "AWS_ENDPOINT_URL",
		audit.VariableSink, audit.VariableSinkSecret,
		egress.VariableProxy, egress.VariableProxySecret, egress.VariableNoProxy, egress.VariableCASecrets, telemetry.VariableSecret)
	if diff := cmp.Diff(want, slices.Collect(maps.Keys(variables)), cmpopts.SortSlices(strings.Compare)); diff != "" {
		t.Error(diff)
	}
	if endpoint := variables["AWS_ENDPOINT_URL"]; endpoint != "" {
		t.Errorf("a deployed function would ask %s, not AWS", endpoint)
	}
}

func TestEveryFunctionHasAMainAndABuildTarget(t *testing.T) {
	var want, got []string
	mains, err := os.ReadDir("../../../../functions")
	assert.NoError(t, err)
	for _, main := range mains {
		want = append(want, main.Name()+"function")
	}
	makefile, err := os.ReadFile("../../../../Makefile")
	assert.NoError(t, err)
	for _, id := range template(t, nil).Resources("AWS::Serverless::Function") {
		if got = append(got, strings.ToLower(id)); !strings.Contains(string(makefile), "\nbuild-"+id+":") {
			t.Errorf("the Makefile has no target for %s", id)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the template has %v, and functions/ has %v", got, want)
	}
}

func TestTablesAreAsTheStoreWritesThem(t *testing.T) {
	server := storetest.StartDynamo(t)
	expires := time.Now().Add(time.Hour).Truncate(time.Second)
	_, err := server.Tables(time.Now).State.Put(t.Context(), store.Item{Key: store.Key{Partition: "HASH", Sort: "RANGE"}, Expires: expires}, store.Always)
	assert.NoError(t, err)
	stored, err := server.Client.Scan(t.Context(), &dynamodb.ScanInput{TableName: &server.State})
	assert.NoError(t, err)
	item := stored.Items[0]

	s := template(t, nil)
	tables := s.Resources("AWS::DynamoDB::Table")
	if len(tables) != 3 {
		t.Fatalf("tables = %v", tables)
	}
	for _, id := range tables {
		table := properties[struct {
			AttributeDefinitions    []struct{ AttributeType string }
			KeySchema               []struct{ AttributeName, KeyType string }
			TimeToLiveSpecification struct {
				AttributeName string
				Enabled       bool
			}
		}](t, s, id)
		if len(table.KeySchema) != 2 {
			t.Fatalf("%s has the keys %v", id, table.KeySchema)
		}
		for i, key := range table.KeySchema {
			if value, _ := item[key.AttributeName].(*types.AttributeValueMemberS); value == nil || value.Value != key.KeyType || table.AttributeDefinitions[i].AttributeType != "S" {
				t.Errorf("%s: the store does not write its %s key as the string %s", id, key.KeyType, key.AttributeName)
			}
		}
		ttl := table.TimeToLiveSpecification
		if value, _ := item[ttl.AttributeName].(*types.AttributeValueMemberN); !ttl.Enabled || value == nil || value.Value != fmt.Sprint(expires.Unix()) {
			t.Errorf("%s would not expire items by %+v", id, ttl)
		}
	}
}

func TestSchedulesAndQueues(t *testing.T) {
	s := template(t, nil)
	variables, err := s.Variables()
	assert.NoError(t, err)
	for id, want := range map[string]struct{ schedule, queue, variable string }{
		"HealthFunction":    {"rate(1 minute)", "CheckQueue", "MCPGATE_CHECK_QUEUE"}, // A tick queues one minute's rounds.
		"DiscoveryFunction": {"rate(5 minutes)", "DiscoveryQueue", "MCPGATE_DISCOVERY_QUEUE"},
		"SealFunction":      {schedule: fmt.Sprintf("cron(%.0f/%.0f * * * ? *)", audit.SealDelay.Minutes()+1, audit.Window.Minutes())},
	} {
		f := properties[function](t, s, id)
		if got := f.Events["Tick"].Properties.Schedule; got != want.schedule {
			t.Errorf("%s runs at %q, want %q", id, got, want.schedule)
		}
		if want.queue == "" {
			continue
		}
		jobs := f.Events["Jobs"].Properties
		if jobs.Queue != s.ARN(want.queue) || variables[want.variable] != s.ID(want.queue) || !slices.Contains(jobs.FunctionResponseTypes, "ReportBatchItemFailures") {
			t.Errorf("%s takes %+v, and its jobs are sent to %s", id, jobs, variables[want.variable])
		}
		queue := properties[struct {
			VisibilityTimeout int
			RedrivePolicy     struct{ DeadLetterTargetArn string }
		}](t, s, want.queue)
		if queue.VisibilityTimeout < 6*f.Timeout || queue.RedrivePolicy.DeadLetterTargetArn != s.ARN("DeadLetterQueue") {
			t.Errorf("%s is %+v, for a function of %d s", want.queue, queue, f.Timeout)
		}
	}
}

func TestDefaultsFitANewAccount(t *testing.T) {
	const memory, concurrency = 512, 10
	s, busy := template(t, nil), int64(1) // an operator's request
	for _, id := range s.Resources("AWS::Serverless::Function") {
		f := properties[function](t, s, id)
		if f.MemorySize != "" && assert.OK(f.MemorySize.Int64())(t) > memory {
			t.Errorf("%s asks for %s MB", id, f.MemorySize)
		}
		for name, event := range f.Events {
			switch p := event.Properties; {
			case p.Queue == "":
				busy++
			case p.ScalingConfig == nil:
				t.Errorf("%s takes %s with no cap", id, name)
			default:
				busy += assert.OK(p.ScalingConfig.MaximumConcurrency.Int64())(t)
			}
		}
	}
	if busy > concurrency {
		t.Errorf("an apply and the work behind it can take %d instances", busy)
	}

	s = template(t, parameters{"AdminMemory": "1024", "MaxCheckConcurrency": "0", "MaxDiscoveryConcurrency": "20"})
	assert.Equal(t, properties[function](t, s, "AdminFunction").MemorySize, "1024", "the admin function's memory")
	checks, discoveries := properties[function](t, s, "HealthFunction").Events["Jobs"], properties[function](t, s, "DiscoveryFunction").Events["Jobs"]
	if checks.Properties.ScalingConfig != nil || discoveries.Properties.ScalingConfig.MaximumConcurrency != "20" {
		t.Errorf("the caps are %+v and %+v", checks.Properties.ScalingConfig, discoveries.Properties.ScalingConfig)
	}
}

func TestAPauseClosesAllButTheAdminFunction(t *testing.T) {
	for paused, want := range map[string][]string{"false": nil, "true": {"AuthFunction", "GatewayFunction"}} {
		s := template(t, parameters{"Paused": paused, "MaxConcurrency": "5"})
		closed := slices.DeleteFunc(s.Resources("AWS::Serverless::Function"), func(id string) bool {
			return properties[struct{ ReservedConcurrentExecutions json.Number }](t, s, id).ReservedConcurrentExecutions != "0"
		})
		assert.Strings(t, closed, want...)
	}
}

func TestEveryScheduleHasAQuietAlarm(t *testing.T) {
	s := template(t, nil)
	var watched []string
	for _, id := range s.Resources("AWS::CloudWatch::Alarm") {
		alarm := properties[struct {
			ComparisonOperator, TreatMissingData string
			Dimensions                           [1]struct{ Value string }
		}](t, s, id)
		if alarm.ComparisonOperator == "LessThanThreshold" && alarm.TreatMissingData == "breaching" {
			watched = append(watched, alarm.Dimensions[0].Value)
		}
	}
	rules := s.Resources("AWS::Events::Rule")
	assert.Strings(t, rules, "DiscoveryFunctionTick", "HealthFunctionTick", "SealFunctionTick")
	for _, rule := range rules {
		if !slices.Contains(watched, s.ID(rule)) && !slices.Contains(watched, s.ID(strings.TrimSuffix(rule, "Tick"))) {
			t.Errorf("no alarm tells when %s stops", rule)
		}
	}
}

func TestEachDoorIsWhatTheCodeTakesItFor(t *testing.T) {
	for _, d := range []door.Door{door.URL, door.URLStreaming, door.HTTPAPI} {
		s := template(t, parameters{"FrontDoor": string(d)})
		if timeout := properties[function](t, s, "GatewayFunction").Timeout; timeout != int(d.Timeout().Seconds()) {
			t.Errorf("%s: the function has %d s, and the code counts on %s", d, timeout, d.Timeout())
		}
		if apis := s.Resources("AWS::ApiGatewayV2::Api"); (len(apis) == 1) != (d == door.HTTPAPI) || len(s.Resources("AWS::Lambda::Url")) != 3-3*len(apis) {
			t.Fatalf("%s: the stack has the APIs %v and the URLs %v", d, apis, s.Resources("AWS::Lambda::Url"))
		}
		for _, id := range s.Resources("AWS::Lambda::Url") {
			mode := properties[struct{ InvokeMode string }](t, s, id).InvokeMode
			if (mode == "RESPONSE_STREAM") != (d.Streams() && id == "GatewayFunctionUrl") {
				t.Errorf("%s: %s is %s", d, id, mode)
			}
		}
	}
}

func TestOnlyProdRetains(t *testing.T) {
	for _, stage := range []string{"dev", "prod"} {
		s := template(t, parameters{"Stage": stage})
		for _, id := range []string{"ConfigTable", "StateTable", "AuditTable", "EncryptionKey", "SealKey", "Log"} {
			var r struct {
				DeletionPolicy, UpdateReplacePolicy string
				Properties                          struct {
					Name, TableName, LogGroupName    string
					PointInTimeRecoverySpecification struct{ PointInTimeRecoveryEnabled bool }
				}
			}
			assert.NoError(t, s.Resource(id, &r))
			prod, p := stage == "prod", r.Properties
			if strings.HasPrefix(r.DeletionPolicy, "Retain") != prod || (r.UpdateReplacePolicy == "Retain") != prod ||
				p.PointInTimeRecoverySpecification.PointInTimeRecoveryEnabled != (prod && strings.HasSuffix(id, "Table")) {
				t.Errorf("%s in %s: %+v", id, stage, r)
			}
			if p.Name+p.TableName+p.LogGroupName != "" {
				t.Errorf("%s has a fixed name, which would block the next stack", id)
			}
		}
	}
}

var adopting = parameters{
	"ExistingConfigTable": "old-config", "ExistingStateTable": "old-state", "ExistingAuditTable": "old-audit", "ExistingSecretsPath": "/old/secrets",
	"ExistingEncryptionKey": stack.ARN("secretsmanager", "secret:old-key"), "ExistingSealKey": stack.ARN("secretsmanager", "secret:old-seal"),
}

func TestAdoptedResourcesReplaceTheStacksOwn(t *testing.T) {
	s := template(t, adopting)
	if made := append(s.Resources("AWS::DynamoDB::Table"), s.Resources("AWS::SecretsManager::Secret")...); !slices.Equal(made, []string{"AdminToken", "AuthKey"}) {
		t.Errorf("the stack still makes %v", made)
	}
	variables, err := s.Variables()
	assert.NoError(t, err)
	for name, value := range adopting {
		if !slices.Contains(slices.Collect(maps.Values(variables)), value) {
			t.Errorf("the functions are not told of %s", name)
		}
	}
}

// The promises hold for adopted resources too, and however much the parameters allow.
func TestRolesKeepThePromises(t *testing.T) {
	for _, given := range []parameters{{}, maps.Clone(adopting)} {
		given["UpstreamSecretArns"], given["UpstreamRoleArns"], given["SubnetIds"] = "*", "*", "subnet-1"
		s := template(t, given)
		variables, err := s.Variables()
		assert.NoError(t, err)
		item := func(action, table, key string) stack.Permission {
			return stack.Permission{Action: "dynamodb:" + action, Resource: stack.ARN("dynamodb", "table/"+variables["MCPGATE_"+table+"_TABLE"]), Key: key}
		}
		secret := func(name string) stack.Permission {
			return stack.Permission{Action: "secretsmanager:GetSecretValue", Resource: variables["MCPGATE_"+name+"_SECRET"]}
		}
		vault := func(action string) stack.Permission {
			return stack.Permission{Action: "ssm:" + action, Resource: stack.ARN("ssm", "parameter"+variables["MCPGATE_SECRETS_PATH"]+"/github")}
		}
		for call, want := range map[stack.Permission]string{
			item("PutItem", "CONFIG", "config"):            "Admin",
			item("PutItem", "CONFIG", "key"):               "Admin",
			item("PutItem", "CONFIG", "catalog#heads"):     "Admin Discovery",
			item("DeleteItem", "CONFIG", "catalog#heads"):  "Admin",
			item("PutItem", "STATE", "approval#request"):   "Admin Gateway",
			item("PutItem", "AUDIT", "audit#2030q1#00"):    "Admin Auth Gateway",
			item("Query", "AUDIT", "audit#2030q1#00"):      "Admin Seal",
			item("UpdateItem", "AUDIT", "audit#2030q1#00"): "",
			item("DeleteItem", "AUDIT", "audit#2030q1#00"): "",
			item("PutItem", "AUDIT", "seal#chain"):         "Seal",
			item("DeleteItem", "AUDIT", "seal#chain"):      "",
			item("PutItem", "AUDIT", "seal#index"):         "Seal",
			item("PutItem", "AUDIT", "seal#part#A#0"):      "Seal",
			item("Query", "AUDIT", "seal#index"):           "Admin Seal",
			item("GetItem", "AUDIT", "seal#part#A#0"):      "Admin Seal",
			item("PutItem", "CONFIG", "signing#tokens"):    "Admin Auth",
			item("DeleteItem", "CONFIG", "signing#tokens"): "Admin",
			item("UpdateItem", "CONFIG", "signing#tokens"): "",
			item("PutItem", "CONFIG", "grant#0a"):          "Admin Auth",
			item("DeleteItem", "CONFIG", "grant#0a"):       "Admin Auth",
			item("UpdateItem", "CONFIG", "grant#0a"):       "",
			item("PutItem", "CONFIG", "blob#0a"):           "Admin Discovery",
			item("GetItem", "STATE", "credential#github"):  "Admin Discovery Gateway Health",
			{Action: "sts:AssumeRole"}:                     "Admin Discovery Gateway Health",
			secret("AUTH_KEY"):                             "Auth",
			secret("SEAL_KEY"):                             "Admin Seal",
			secret("ADMIN_TOKEN"):                          "Admin",
			secret("ENCRYPTION_KEY"):                       "Admin Auth Discovery Gateway Health",
			vault("GetParameter"):                          "Admin Auth Discovery Gateway Health",
			vault("PutParameter"):                          "Admin",
			{Action: "ec2:DeleteNetworkInterface"}:         "",
		} {
			var permitted []string
			for _, id := range s.Resources("AWS::Serverless::Function") {
				policy, err := s.Policy(id)
				if assert.NoError(t, err); policy.Permits(call) {
					permitted = append(permitted, strings.TrimSuffix(id, "Function"))
				}
			}
			if got := strings.Join(permitted, " "); got != want {
				t.Errorf("%s is permitted to %q, want %q", call, got, want)
			}
		}
	}
}

// UpstreamPolicyArn may allow anything, so each role that gets it needs a denial.
func TestNoAddedPolicyOpensTheAuthKey(t *testing.T) {
	const added = "arn:aws:iam::123456789012:policy/anything"
	plain, s := template(t, nil), template(t, parameters{"UpstreamPolicyArn": added})
	var given []string
	for _, id := range s.Resources("AWS::Serverless::Function") {
		name := strings.TrimSuffix(id, "Function")
		if !slices.Contains(properties[struct{ ManagedPolicyArns []string }](t, s, name+"Role").ManagedPolicyArns, added) {
			continue
		}
		given = append(given, name)
		policy := assert.OK(plain.Policy(id))(t)
		policy.Allow = append(policy.Allow, stack.Permission{Action: "*", Resource: "*", Key: "*"})
		for _, action := range []string{"GetSecretValue", "PutSecretValue"} {
			if policy.Permits(stack.Permission{Action: "secretsmanager:" + action, Resource: s.ID("AuthKey")}) {
				t.Errorf("%s could be allowed %s on the auth key", id, action)
			}
		}
	}
	assert.Equal(t, given, []string{"Admin", "Discovery", "Gateway", "Health"}, "the roles with the added policy")
}

func TestAnAddedPolicyCanOpenAFunctionURL(t *testing.T) {
	s, upstream := template(t, nil), stack.ARN("lambda", "function:reports")
	for _, id := range []string{"AdminFunction", "DiscoveryFunction", "GatewayFunction", "HealthFunction"} {
		policy := assert.OK(s.Policy(id))(t)
		for _, action := range []string{"lambda:InvokeFunctionUrl", "lambda:InvokeFunction"} {
			call := stack.Permission{Action: action, Resource: upstream}
			before := policy.Permits(call)
			policy.Allow = append(policy.Allow, stack.Permission{Action: action, Resource: upstream, Key: "*"})
			assert.Equal(t, []bool{before, policy.Permits(call)}, []bool{false, true}, id+"'s "+action+", without and with a grant")
		}
	}
}

func TestAlarmsWatchMetricsThatExist(t *testing.T) {
	s := template(t, nil)
	variables, err := s.Variables()
	assert.NoError(t, err)
	exist := []string{variables["MCPGATE_METRIC_NAMESPACE"] + " " + metric.OpenBreakers}
	for _, id := range s.Resources("AWS::Logs::MetricFilter") {
		filter := properties[struct {
			MetricTransformations [1]struct{ MetricNamespace, MetricName string }
		}](t, s, id).MetricTransformations[0]
		exist = append(exist, filter.MetricNamespace+" "+filter.MetricName)
	}
	for _, id := range s.Resources("AWS::CloudWatch::Alarm") {
		alarm := properties[struct {
			Namespace, MetricName string
			AlarmActions          []string
		}](t, s, id)
		if !strings.HasPrefix(alarm.Namespace, "AWS/") && !slices.Contains(exist, alarm.Namespace+" "+alarm.MetricName) || !slices.Contains(alarm.AlarmActions, s.ID("AlarmTopic")) {
			t.Errorf("%s is %+v, and the stack's metrics are %q", id, alarm, exist)
		}
	}
}
