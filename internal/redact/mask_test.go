package redact

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// body follows a prefix to make a token. The two are joined here so that secret scanners see none.
const body = "a1B2c3D4e5F6g7H8i9J0k1L2"

func TestSecretName(t *testing.T) {
	for _, name := range strings.Fields(`password Password2 dbPassword PGPASSWORD token access_token X-Auth-Token GITHUB_TOKEN_PROD
		api_key apiKey APIKey apikey X-API-KEY Authorization Proxy-Authorization cookie Set-Cookie private_key client_secret
		AWS_SECRET_ACCESS_KEY credentials auth db_pass connectionString Ocp-Apim-Subscription-Key secret_value`) {
		if !SecretName(name) {
			t.Errorf("%s is not secret", name)
		}
	}
	for _, name := range strings.Fields(`max_tokens next_page_token nextPageToken pagetoken progressToken author authority key
		sort_key monkey keyword secret_name token_type token_count secretary tokenizer bypass first_pass not_secret public_key authorization_url`) {
		if SecretName(name) {
			t.Errorf("%s is secret", name)
		}
	}
}

func TestMaskText(t *testing.T) {
	// What stands between ‹ and › must be hidden, and nothing else.
	for _, marked := range []string{
		"use ‹ghp_" + body + "›, or ‹mcpg_" + body + "› or ‹mcpgo_" + body + "›.",
		"‹sk-ant-api03-" + body + "› ‹AKIA" + "IOSFODNN7EXAMPLE› ‹ya29." + body + "›",
		`line\n‹xoxb-` + body + "›",
		"jwt ‹eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln›.",
		"a ‹-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----› b",
		"cut -----BEGIN PRIVATE KEY-----\n‹MIIE›",
		"-----BEGIN CERTIFICATE-----\nMIIE\n-----END CERTIFICATE-----",
		"sent Bearer ‹abc123def›. and Basic ‹dXNlcjpwYXNz›",
		"Bearer tokens and basic authentication, a token bucket, sk-learn-style-estimators, sk-learn-experiments-2024-final-results",
		"curl -s -u deploy:‹hunter2› --user 'a@b.test:‹x›' -u deploy https://h:443",
		"docker run -u 1000:1000 app",
		"set Authorization: Bearer ${secret:NAME}, or token: ${secret:NAME}",
		"curl -H 'Authorization: Digest user=\"‹a›\", response=‹b›' -H \"Cookie: a=‹1›; Secure; b=‹2$x›\" --password ‹x› --token --verbose",
		"postgres://app:‹p@ss›@db/x ssh://git@host https://‹" + body + "›@host http://host:80/a@b",
		"https://h/?q=1&api_key=‹abc›&page_token=x&key=id&sig=‹" + body + "›#f",
		"https://hooks.slack.com/services/‹T0/B0/xyz›",
		"PASSWORD=‹x› max_tokens=5 token: ‹y›; secret = '‹a b›' token == z, token: Bearer ‹q›",
		`got {"password": "‹a\"b›", "n": 1, "token": null, "credentials": ‹{"a": ["}"]}›} back`,
		`got {\"password\":\"‹a\\\"b›\",\"n\":1}`,
		"refresh the token: connection refused, read secret: Get it, token: ‹abc1› is bad, password: ‹letmein› is bad, token: ‹abc›",
		`cut {"password": "‹ab›`,
		"curl -H Authorization:‹$T› https://ci.test/ping && rm -rf /srv/data",
		"Authorization: Basic ‹YTpiYw==›\nAuthorization: ‹Acme› ‹" + body + "›",
		"Authorization: AWS4-HMAC-SHA256 Credential=‹a/b›, SignedHeaders=‹host›;range, Signature=‹c›",
		`token=$(rm -rf /srv) token=‹x›|sh token= reboot password="‹a;b$c›" token="‹abc123›; rm -rf /srv"`,
	} {
		in := strings.NewReplacer("‹", "", "›", "").Replace(marked)
		want := marked
		for strings.Contains(want, "‹") {
			want = want[:strings.Index(want, "‹")] + Marker + want[strings.Index(want, "›")+len("›"):]
		}
		if got := MaskText(in); got != want || SecretValue(in) != (in != want) || MaskText(got) != got {
			t.Errorf("got  %s\nwant %s\nthen %s", got, want, MaskText(got))
		}
	}
}

func TestMask(t *testing.T) {
	for _, c := range [][2]string{
		{`{ "n": 9007199254740993, "s": "\ud800\/", "e": {}, "a": [[], 1e999], "token": true, "secret": "" }`, ""},
		{`{"a": {"pass\u0077ord": 12}, "credentials": {"token": "x"}, "n": 1.50}`, `{"a": {"pass\u0077ord": "[REDACTED]"}, "credentials": {"token": "[REDACTED]"}, "n": 1.50}`},
		{`[{"value":"a token=1","name":"API_KEY"},{"name":"HOME","value":"/"}]`, `[{"value":"[REDACTED]","name":"API_KEY"},{"name":"HOME","value":"/"}]`},
		{`[["Cookie","a"],["run","--token","b","c"]]`, `[["Cookie","[REDACTED]"],["run","--token","[REDACTED]","c"]]`},
		{`{"body":"{\"token\":5,\"n\":1}"}`, `{"body":"{\"token\":\"[REDACTED]\",\"n\":1}"}`},
		{`{"\u0067hp_` + body + `":1}`, `{"[REDACTED]":1}`},
		{`{"password":"a$(b;c","token":"rm -rf /srv","secret":"two words"}`, `{"password":"[REDACTED]","token":"rm -rf /srv","secret":"[REDACTED]"}`},
		{`{"keys":1,"secrets":[` + strings.Repeat("1,", maxItemized) + `1],"n":1}`, `{"keys":1,"secrets":"[REDACTED]","n":1}`},
		{`{"token":"ab`, `"{\"token\":\"[REDACTED]"`},
	} {
		got, changed := Mask(jsontext.Value(c[0]))
		if changed != (c[1] != "") || changed && string(got) != c[1] || !changed && string(got) != c[0] {
			t.Errorf("%s became %s (%v)", c[0], got, changed)
		}
	}
}

func TestHandler(t *testing.T) {
	var out bytes.Buffer
	logger := slog.New(Handler(slog.NewJSONHandler(&out, nil))).With("api_key", "leak")
	logger.Info("token=leak", "error", errors.New("GET https://u:leak@h"), "header", http.Header{"Cookie": {"leak"}},
		slog.Group("g", "text", "password: leak"), "raw", jsontext.Value(`{"n":9007199254740993,"token":"leak"}`), "kept", 7)
	logger.WithGroup("credentials").Info("m", "a", "leak")
	if got := out.String(); strings.Contains(got, "leak") || !strings.Contains(got, `"raw":{"n":9007199254740993,"token":"[REDACTED]"},"kept":7`) {
		t.Error(got)
	}
}

func FuzzMask(f *testing.F) {
	f.Add(`{"a":["--token","x",{"name":"secret","value":[1]}],"b":"{\"c\":\"u://a:b@c?token=1 Bearer abc123 pwd: [1\"}"}`)
	f.Add(`-----BEGIN A----- token=\\"a eyJa.b..c SG.` + body)
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" {
			return
		}
		masked, changed := Mask(jsontext.Value(text))
		if !isJSON(masked) || !changed && string(masked) != text {
			t.Fatalf("%s became %s", text, masked)
		}
		if shown := MaskForApprover(jsontext.Value(text), nil, bracket); !isJSON(shown) {
			t.Fatalf("%s became %s", text, shown)
		}
	})
}

func BenchmarkMask(b *testing.B) {
	v := jsontext.Value(`{"owner":"acme","repo":"widgets","issue_number":42,"body":"The build fails on arm64: see https://ci.example.com/runs/7?tab=log"}`)
	b.ReportAllocs()
	for b.Loop() {
		Mask(v)
	}
}
