package secret_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"mcpgate/internal/secret"
	"mcpgate/internal/test/assert"
)

// fakeAWS speaks as much of SSM and Secrets Manager as the vaults use.
type fakeAWS struct {
	url string

	mu          sync.Mutex
	values      map[string]string
	written     map[string]int // when, in seconds
	decryptions int
	loads       int
	signed      string // the last request's Authorization header
}

type awsRequest struct {
	Name, Value, Type, Path, NextToken string
	SecretID                           string `json:"SecretId"`
	Overwrite, WithDecryption          bool
}

type parameter struct {
	Name, Value      string
	LastModifiedDate int
}

type awsReply struct {
	Error        string      `json:"__type,omitempty"`
	Parameter    *parameter  `json:",omitempty"`
	Parameters   []parameter `json:",omitempty"`
	NextToken    string      `json:",omitempty"`
	SecretString string      `json:",omitempty"`
}

func startAWS(t *testing.T) *fakeAWS {
	fake := &fakeAWS{values: map[string]string{}, written: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in awsRequest
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			t.Error(err)
		}
		fake.mu.Lock()
		defer fake.mu.Unlock()
		fake.signed = r.Header.Get("Authorization")
		out := fake.answer(path.Ext(r.Header.Get("X-Amz-Target")), in)
		if out.Error != "" {
			w.WriteHeader(http.StatusBadRequest)
		}
		_ = json.NewEncoder(w).Encode(out)
	}))
	t.Cleanup(server.Close)
	fake.url = server.URL
	return fake
}

func (f *fakeAWS) answer(operation string, in awsRequest) (out awsReply) {
	value, exists := f.values[in.Name+in.SecretID]
	switch {
	case operation == ".PutParameter" && in.Type == "SecureString" && (in.Overwrite || !exists):
		f.values[in.Name] = in.Value
		f.written[in.Name]++
	case operation == ".GetParametersByPath":
		for _, name := range slices.Sorted(maps.Keys(f.values)) {
			if path.Dir(name) == in.Path && name > in.NextToken && len(out.Parameters) < 10 {
				out.Parameters, out.NextToken = append(out.Parameters, parameter{Name: name, LastModifiedDate: 1e9}), name
			}
		}
	case operation == ".GetSecretValue" && exists:
		out.SecretString = value
	case operation == ".GetSecretValue":
		out.Error = "ResourceNotFoundException"
	case !exists:
		out.Error = "ParameterNotFound"
	case operation == ".GetParameter" && in.WithDecryption:
		f.decryptions++
		out.Parameter = &parameter{in.Name, value, f.written[in.Name]}
	case operation == ".GetParameter":
		out.Parameter = &parameter{in.Name, "ciphertext", f.written[in.Name]}
	case operation == ".DeleteParameter":
		delete(f.values, in.Name)
	default:
		out.Error = "ValidationException"
	}
	return out
}

func (f *fakeAWS) load(context.Context) (aws.Config, error) {
	f.loads++
	return aws.Config{Region: "us-east-1", BaseEndpoint: &f.url, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}, nil
}

func TestSSMConnectsAtFirstUseAndStaysUnderItsPrefix(t *testing.T) {
	fake := startAWS(t)
	vault := secret.NewSSM(fake.load, "mcpgate/prod/secrets/")
	if fake.loads != 0 {
		t.Error("the client was made before it was needed")
	}
	for _, name := range []string{"a", "b"} {
		assert.NoError(t, vault.Set(t.Context(), name, "value"))
	}
	if fake.loads != 1 || fake.values["/mcpgate/prod/secrets/a"] != "value" {
		t.Errorf("%d loads, parameters %v", fake.loads, fake.values)
	}
}

func TestSSMDecryptsOnlyWhatHasChanged(t *testing.T) {
	fake := startAWS(t)
	reader, writer := secret.NewSSM(fake.load, "secrets"), secret.NewSSM(fake.load, "secrets")
	for i, want := range []string{"first", "second"} {
		assert.NoError(t, writer.Set(t.Context(), "a", want))
		for range 3 {
			if got, err := reader.Get(t.Context(), "a"); got != want || err != nil || fake.decryptions != i+1 {
				t.Errorf("got %q, %v after %d decryptions, want %q after %d", got, err, fake.decryptions, want, i+1)
			}
		}
	}
	assert.NoError(t, writer.Delete(t.Context(), "a"))
	if _, err := reader.Get(t.Context(), "a"); !errors.Is(err, secret.ErrNotFound) {
		t.Errorf("a deleted secret gave %v", err)
	}
}

func TestSecretsManager(t *testing.T) {
	const arn = "arn:aws:secretsmanager:eu-west-2:111122223333:secret:team/key-AbCdEf"
	fake := startAWS(t)
	fake.values[arn] = "value"
	get := secret.SecretsManager(fake.load)
	if value, err := get(t.Context(), arn); err != nil || value != "value" || !strings.Contains(fake.signed, "/eu-west-2/") {
		t.Errorf("got %q, %v, signed as %s", value, err, fake.signed)
	}
	if _, err := get(t.Context(), "other"); !errors.Is(err, secret.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
