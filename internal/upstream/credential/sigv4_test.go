package credential_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/test/assert"
)

var signature = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)$`)

// verifySigV4 works a signature out without the SDK, and answers with its key, region and service.
// Each key's secret is "secret-of-" and its id.
func verifySigV4(w http.ResponseWriter, r *http.Request) {
	parts := signature.FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	id, scope, names := parts[1], parts[2], parts[3]
	body, _ := io.ReadAll(r.Body)
	r.Header.Set("Host", r.Host)
	canonical := r.Method + "\n" + r.URL.Path + "\n\n"
	for name := range strings.SplitSeq(names, ";") {
		canonical += name + ":" + r.Header.Get(name) + "\n"
	}
	canonical += fmt.Sprintf("\n%s\n%x", names, sha256.Sum256(body))
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(canonical)))
	sum, steps := []byte("AWS4secret-of-"+id), append(strings.Split(scope, "/"), toSign)
	for _, step := range steps {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(step))
		sum = mac.Sum(nil)
	}
	if fmt.Sprintf("%x", sum) != parts[4] || r.Header.Get("X-Amz-Security-Token") != "session-of-"+id {
		w.WriteHeader(http.StatusForbidden)
	}
	fmt.Fprint(w, id, " ", steps[1], " ", steps[2])
}

const allowedRole = "arn:aws:iam::111122223333:role/notes"

func withRole(t *testing.T, auth config.Auth) (src serverSource, assumed *atomic.Int32) {
	src, assumed = setUp(t, auth), new(atomic.Int32)
	src.server.URL, src.server.Headers = src.serve(http.HandlerFunc(verifySigV4)), map[string]string{"X-Team": "platform"}
	sts := src.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("RoleArn") != allowedRole {
			http.Error(w, `<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>`, http.StatusForbidden)
			return
		}
		assumed.Add(1)
		fmt.Fprint(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASSUMED</AccessKeyId>
			<SecretAccessKey>secret-of-ASSUMED</SecretAccessKey><SessionToken>session-of-ASSUMED</SessionToken>
			<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`)
	}))
	src.AWS = func(context.Context) (aws.Config, error) {
		keys := credentials.NewStaticCredentialsProvider("OWN", "secret-of-OWN", "session-of-OWN")
		return aws.Config{Region: "us-east-1", BaseEndpoint: &sts, Credentials: keys}, nil
	}
	return src, assumed
}

func TestSigV4WithTheFunctionsRole(t *testing.T) {
	src, _ := withRole(t, config.Auth{Type: config.AuthSigV4, Service: "lambda"})
	src.wantAccount(alice, "OWN us-east-1 lambda")
	c, err := src.For(t.Context(), src.view, src.server, alice)
	assert.NoError(src, err)
	if text := c.Secrets().Text("session-of-OWN"); strings.Contains(text, "OWN") {
		t.Errorf("redacted to %q", text)
	}
	src.instance().wantRefusal(alice, refusal.ServerUnavailable) // It has no AWS configuration.
}

func TestSigV4ReadsItsScopeFromAWSHostNames(t *testing.T) {
	src, _ := withRole(t, config.Auth{Type: config.AuthSigV4})
	wantError(t, src.wantRefusal(alice, refusal.ServerUnavailable).Cause, "set auth.service")
	for host, scope := range map[string]string{
		"abc.lambda-url.eu-west-1.on.aws":           "/eu-west-1/lambda/",
		"abc.execute-api.ap-south-1.amazonaws.com":  "/ap-south-1/execute-api/",
		"bedrock-agentcore.us-west-2.amazonaws.com": "/us-west-2/bedrock-agentcore/",
	} {
		src.server.URL = "https://" + host + "/mcp"
		c, err := src.For(t.Context(), src.view, src.server, alice)
		assert.NoError(src, err)
		unsent, _ := http.NewRequest(http.MethodPost, src.server.URL, nil)
		if assert.NoError(src, c.Sign(unsent, nil)); !strings.Contains(unsent.Header.Get("Authorization"), scope) {
			t.Errorf("%s: signed as %s", host, unsent.Header.Get("Authorization"))
		}
	}
}

func TestSigV4WithAnAssumedRole(t *testing.T) {
	src, assumed := withRole(t, config.Auth{Type: config.AuthSigV4, Service: "execute-api", Region: "eu-west-2", RoleARN: allowedRole})
	for _, want := range []int32{1, 1, 2} {
		if src.wantAccount(alice, "ASSUMED eu-west-2 execute-api"); assumed.Load() != want {
			t.Errorf("assumed %d times, want %d", assumed.Load(), want)
		}
		src.Clock.Advance(20 * time.Minute)
	}
	src.server.Auth.RoleARN += "-other"
	src.wantRefusal(alice, refusal.ServerUnavailable)
	if status := src.Status(t.Context(), src.server); status.OK || !strings.Contains(status.Problem, "AccessDenied") {
		t.Errorf("status %+v", status)
	}
}

func TestSigV4CoversTheAssertion(t *testing.T) {
	src, _ := withRole(t, config.Auth{Type: config.AuthSigV4, Service: "lambda"})
	src.server.CallerAssertion = true
	view := config.NewView(&config.Document{Settings: config.Settings{PublicURL: "https://mcp.example.com"}})
	request := assert.OK(http.NewRequestWithContext(t.Context(), http.MethodPost, src.server.URL+"/mcp", http.NoBody))(t)
	assert.NoError(t, assert.OK(src.For(t.Context(), view, src.server, nil))(t).Sign(request, nil))
	assert.Contains(t, request.Header.Get("Authorization"), "mcpgate-assertion")
	verdict := httptest.NewRecorder()
	verifySigV4(verdict, request)
	assert.Equal(t, verdict.Code, http.StatusOK, "the verifier's status")
}
