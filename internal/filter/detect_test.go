package filter_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/filter"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

var builtIn = filter.NewLibrary(nil, filter.Network{})

func redacted(t testing.TB, set filter.Set, json string, shape *filter.Shape) string {
	t.Helper()
	out, _, err := set.Apply(t.Context(), []byte(json), shape, filter.Subject{})
	assert.NoError(t, err)
	return string(out)
}

// The tokens are joined here, so that no scanner takes this file for a leak.
var (
	githubToken = "ghp" + "_aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"
	jwt         = "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxMjM0In0.dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
	privateKey  = "-----BEGIN " + "PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEINTuctv5E1hK1bbY8fdp+K06/nwoy/HU++CXqI9EdVhC\n-----END PRIVATE KEY-----"
)

// In each text, what is between « and » must be found, and nothing else.
var samples = map[string][]string{
	"card": {
		"«4111111111111111»", "Card: «4111 1111 1111 1111».", "«5555-5555-5555-4444»", "«3782 822463 10005»", "«378282246310005»", "«3056 930902 5904»",
		"«6011111111111117»,«3530111333300000»", "«2223003122003222»", "«6205 5000 0000 0000 004»", "«4111 1111 1111 1111» 12/26", "«4111 1111 1111 1111» 123",
		"31/12/2026 «4111 1111 1111 1111» «4242 4242 4242 4242»", "«4111\u00a01111\u00a01111\u00a01111»", "卡号«4111111111111111»。", "card_«4111111111111111»", "«4111111111111111».0",
		"https://pay.example/?n=«4111%201111%201111%201111»&x=1",
		"\x1b[32m«4111111111111111»\x1b[0m", "«4111 \x1b[01;31m\x1b[K1111\x1b[m\x1b[K 1111 1111»", `{"out":"n \u001b[1m«4111111111111111»\u001b(B\u001b[m"}`, "card\x1b[9C«4111111111111111»", "^[[31m«4111111111111111»",
		"«4111&nbsp;1111&nbsp;1111&nbsp;1111»", "?n=«4111+1111+1111+1111»&x=1", "«6011 6083 7783 5339» 200 12ms", "«4246 3907 6568 2803» 12/27", "«6011-6083-7783-5339-200»", "1234 «4111 1111 1111 1111» 1226",
		"4111 1111 1111 1111 2020 2021 2022 2023", "2020 2021 4111 1111 1111 1111",
		"4111111111111112", "41111111111111111", "411111111111111", "1111111111111117", "0.4111111111111111", "4111111111111111.25", "a4111111111111111", "4111111111111111f",
		"4111 1111-1111 1111", "41 11 11 11 11 11 11 11", "4111  1111  1111  1111", "4006381333931", "1767225600000", "1767225600000000008", "20261231083005",
		"41111111-1111-1111-1111-111111111111", "+49 4111 111111", "2019 2020 2021 2022 2023",
	},
	"iban": {
		"«DE02120300000000202051»", "to «DE89 3704 0044 0532 0130 00» today", "«GB29 NWBK 6016 1331 9268 19»", "IBAN:«FR1420041010050500013M02606».", "«NO9386011117947»",
		"«de89370400440532013000»", "«BE68 5390 0754 7034» 1000 EUR", "«MT84MALT011000012345MTLCAST001S»", "«NL91-ABNA-0417-1643-00»", "«nl91abna0417164300»",
		"\x1b[32m«DE89370400440532013000»\x1b[0m", "«DE89&nbsp;3704&nbsp;0044&nbsp;0532&nbsp;0130&nbsp;00»", "?to=«DE89+3704+0044+0532+0130+00»",
		"DE89370400440532013001", "DE8937040044053201300", "DE893704004405320130000", "XDE89370400440532013000", "ZZ89370400440532013000", "DE89", "AT61 is a postcode area",
	},
	"ssn": {
		"«123-45-6789»", "SSN «078-05-1120», and", "ssn: «123456789»", "Social Security Number: «123 45 6789»", `{"employeeSSN":"«123456789»"}`,
		"\x1b[K«123-45-6789»", "SSN:\n«123456789»", "ssn\n«123456789»\n«123456788»\n«123456787»\n«123456786»\n«123456785»",
		"id,name,ssn\r\n223456789,\"Doe, Pat\",«123456789»\r\n223456788,Lee,\"«123 45 6788»\"\r\n\r\n1,2,323456789",
		"The SSNs:\n| SSN | id |\n|---|---|\n| «123456789» | 223456789 |\n| «123456788» | 223456788 |", "name\tSocial Security No\nDoe, Pat\t«123456789»",
		"000-45-6789", "666-45-6789", "912-45-6789", "123-00-6789", "123-45-0000", "123456789", "123 45 6789", "1123-45-6789", "123-45-67890", "555-123-4567",
		"1-123-45-6789", "123-45-6789-1", "2026-12-31", "classname 123456789", "123-45 6789",
	},
	"email": {
		"«pat@example.com»", "Write to «pat.o'neil+x@mail.example.co.uk».", "Pat <«pat@example.com»>, '«b@c.de»'", "mailto:«pat@example.com»?cc=«lee%40example.com»",
		"«josé@exämple.de»", "请联系«pat@example.com»获取", "«a@b.de»,«c@d.de»", "users://«pat@example.com»/profile", "«pat@example.xn--p1ai»", "«pat@example.com»...so", "«pat@example.com»--or not",
		"\x1b[32m«pat@example.com»\x1b[0m\x1b[1m «lee@\x1b[1mexample.com»\x1b[0m", `"\\u001b[32m«pat@example.com»\\u001b[0m"`,
		"lodash@4.17.21", "@types/node@20.1.0-beta.1", "logo@2x.png", "git@github.com:acme/x.git", "root@localhost", "@pat.example", "meet @ example.com", "nginx@sha256:4f1d",
		"postgres://app:pw@db.example.com/x",
	},
	"secret": {
		"«" + githubToken + "»", "use «" + jwt + "».", "«AKIA" + "IOSFODNN7EXAMPLE»", "key:\n«" + privateKey + "»\n", "«SG" + ".aB3dE5gH7jK9mN1pQ3sT5v.W7yZ9bC1dE3fG5aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC»",
		"Authorization: Bearer «a8f3k2m9x7q1w5e4r6t0»", "Authorization: Basic «dXNlcjpodW50ZXIy»", "postgres://app:«s3cr%2Ft»@db.example.com/x", "DB_URL=redis://:«hunter2»@cache",
		"mysql://root:«Ab3/x9Qz7»@db.example.com/app", "postgres://app:«Xk9?mQ2vLp»@db/app", "postgres://app:«p@ss#w0rd!»@db.example.com/app", "https://app:«pw1»@a.example/?to=b2@c",
		"export API_KEY=«9f8e7d6c5b4a» # prod", `{"password": "«correcthorse»", "user": "pat"}`, `{"client_secret":"«a1\"b2c3d4e5»"}`, "?access_token=«abc123def456»&page=2",
		`{"log":"{\"apiKey\":\"«abc123def456»\"}"}`, "aws_secret_access_key = «wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY»", "https://hooks.slack.com/services/«T000/B000/XXXXXXXX»",
		"\x1b[01;31m\x1b[K«" + githubToken + "»\x1b[m\x1b[K", "\x1b[3mpassword\x1b[0m\x1b[2m=\x1b[0m«Tr0ub4dor3x»\x1b[0m",
		"DB_PASSWORD=«hm1&AkS9bJv5YAd»", "DB_PASSWORD=«hm13AkS9&bJv%YAd»\nX=1", "DB_PASSWORD=«Xk9$mP2&vL(q7;zz»", "DB_PASSWORD=«*j364BjpLZWE4eHs»", `{"password": "«*YbNcjJ^3MCJkNqt»"}`,
		"password: «Tr0ub4dor&3»", "password=«Tr0ub4dor3»&user=pat", "/?token=«abc123def456»&debug", "Password=«Tr0ub4dor3»;User Id=sa", "login(password=«Tr0ub4dor3»)", "<p>password: «Tr0ub4dor3»</p>",
		"<password>«Tr0ub4dor3x»</password>", "**Password:** «Tr0ub4dor3x»", "**API key**: `«9f8e7d6c5b4a39281706»`", "| api_key | «9f8e7d6c5b4a39281706» |",
		"mysql --password «Tr0ub4dor3x» db", "curl -u bob:«Tr0ub4dor3x» https://x.example", "curl --user 'bob:«Tr0ub4dor3x»'",
		"password = b64decode(data, x)", "token = tokens1[0]", "secret: Option<Vec<u8>>", "password = *base64Password", "$password = $row1->value;", "token = sha256sum(\n", `{"password":"********1234"}`,
		"| token | base64url | The token |", "| password | varchar(255) |", "List<Token> tokens1234 = x;", "--password requires a value", "--token-file /run/token1", "docker run -u 1000:10001000 x",
		"x={hasSecrets:!1};try{JSON.parse(e)}catch{return 1}", "jwt: /^[A-Za-z0-9-_]+$/,", "f(a,token=b64decode(x))",
		`{"password":"must be at least 8 characters"}`,
		"...internationalization", "token = oauth2.Token{", "private_key: ed25519.Ed25519PrivateKey",
		"token = getAccessTokenFromCache()", "password = os.environ['DB_PASSWORD']", "password: string", "token: uint256", `{"password":"Enter your password"}`, `{"password":"Password"}`,
		"Bearer authentication is required", "Basic usage of the tool", "sk-learn-style-estimators", `{"next_page_token":"abc123def456"}`, `{"secret_name":"prod-db-2024"}`,
		"api_key=${API_KEY_2024}", "api_key=<your-key-123>", "postgres://app:${PASSWORD}@db", "ssh://git@github.com/x", "http://localhost:5173/v2/pkg@1", "http://localhost:${PORT}/v2/a@1", "http://host:PORT/v2/@vite", `{"auth":"https://login.example.com/oauth2"}`, `{"author":"pat12345"}`,
		"-----BEGIN CERTIFICATE-----\nMC4CAQAwBQYDK2VwBCIEINTuctv5E1hK1bbY8fdp+K06/nwoy/HU++CXqI9EdVhC\n-----END CERTIFICATE-----",
	},
}

func TestDetectors(t *testing.T) {
	for detector, texts := range samples {
		for _, sample := range texts {
			var text, want string
			for part := range strings.SplitSeq(sample, "»") {
				before, value, found := strings.Cut(part, "«")
				if text, want = text+before+value, want+before; found {
					want += "[REDACTED]"
				}
			}
			// Each holds wherever it falls, since detectors take strides.
			for pad := range 17 {
				space := strings.Repeat(" ", pad)
				got, _ := wire.Unquote([]byte(redacted(t, builtIn.Set([]string{detector}), string(wire.Quote(space+text)), filter.Data)))
				if got != space+want {
					t.Errorf("%s: %q became %q", detector, space+text, got)
					break
				}
			}
		}
	}
}

func TestEverydayIdentifiersAreLeftAlone(t *testing.T) {
	random, all := rand.New(rand.NewPCG(1, 2)), builtIn.Set(config.Detectors)
	for i := range 5000 {
		sum := sha256.Sum256(fmt.Append(nil, i))
		h := hex.EncodeToString(sum[:])
		text := fmt.Sprintf("%s %s %s %s %s %s-%s-4%s-a%s-%s %d %d 2026-12-%02dT08:30:00.%09dZ +1 %d-%03d-%04d 10.%d.%d.1 %v %s",
			h, h[:40], h[:16], h[:22], h[:24], h[:8], h[8:12], h[12:15], h[15:18], h[18:30], 1767225600000+random.Int64N(1e10), 1767225600e9+random.Int64N(1e16),
			1+i%28, random.IntN(1e9), 200+random.IntN(700), random.IntN(1000), random.IntN(10000), i%256, i/256, random.Float64()*100, base64.StdEncoding.EncodeToString(sum[:]))
		if json := string(wire.Quote(text)); redacted(t, all, json, filter.Data) != json {
			t.Errorf("%s became %s", json, redacted(t, all, json, filter.Data))
		}
	}
}
