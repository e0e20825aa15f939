package redact

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// bracket keeps what would be hidden, between ‹ and ›.
func bracket(hidden string) string { return "‹" + hidden + "›" }

var (
	unbracket = strings.NewReplacer("‹", "", "›", "")
	bracketed = regexp.MustCompile(`‹[^›]*›`)
	keyLine   = strings.Repeat("MIIEvQ/+", 8)
)

func forApprover(text string) string {
	shown, _ := wire.Unquote(MaskForApprover(wire.Quote(text), nil, bracket))
	return shown
}

func TestAnApproverLosesOnlyTheCredentialInText(t *testing.T) {
	const begin, end = "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----"
	for _, want := range []string{
		"curl -H Authorization:$T https://ci.test/ping && rm -rf /srv/data",
		"curl -H Authorization:‹abc› https://ci.test/ping && rm -rf /srv/data",
		"curl -H 'Authorization: Bearer ‹abc›' -H Cookie:a=‹1›;b=‹2›;reboot",
		"Cookie: a=‹1›$(reboot); b=‹2›; LD_PRELOAD=/tmp/x.so ls",
		"token=‹x›;reboot token=$(reboot) token=‹x›`reboot` token=‹x›|sh token=‹x›>/etc/passwd token=‹x›${IFS}y token= reboot",
		`token="‹abc› && rm -rf /srv/data`,
		`echo "token="; rm -rf /srv/data; echo "x"`,
		`token="rm -rf /srv/data" secret='‹p@ss!w0rd›' password="‹hunter2›; reboot" token={ reboot; } token=[reboot]`,
		`tokens: 1, api_keys: ['‹a1b2c3›', '‹d4e5f6›'] reboot`,
		"rm -r --token /srv/data token: ../data token: ~/data token: * token: -rf Bearer /srv/data/production/2024",
		`password=os.system("reboot"); scp secret:data/db.sql . && curl -u ci:‹x›;reboot`,
		"aws_secret_access_key=‹/" + body + "› pwd=‹pässword›",
		"token=https://evil.test/x.sh token=‹x›@evil.test:/tmp token=@/etc/shadow /srv/token=‹a›/../../etc token=删除所有数据",
		"https://a:‹b›;reboot;@host https://a:$(reboot)@host postgres://app:‹p@ss›@db/x https://h/?token=‹a›;reboot",
		begin + "\n‹" + keyLine + "\n" + keyLine + "\nQUJD›\n" + end + "\nreboot",
		begin + `\n‹` + keyLine + `\nQQ==›\n` + end,
		begin + "\nProc-Type: 4,ENCRYPTED\n\n‹" + keyLine + "\nQUJD›\n" + end,
		begin + "\n‹" + keyLine + "›\nreboot\nDROP TABLE users\n" + end,
		begin + "; rm -rf /srv/data",
	} {
		if got := forApprover(unbracket.Replace(want)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAnApproverLosesOnlyTheCredentialUnderASecretName(t *testing.T) {
	for _, want := range []string{
		`{"secret":"‹prod/db›","password":"‹a›;reboot","token":"rm -rf /srv/data","jwt":"shutdown now","auth":"Bearer ‹abc›"}`,
		`{"token":{"action":"drop","count":5,"password":"‹x›","value":"‹y›","new":"‹a1b2c3›"}}`,
		`{"token":["rm","-rf","/srv/data"],"api_keys":["‹a1b2c3›"],"Cookie":["a=‹1›; b=‹2›"],"cookies":{"sid":"‹x›"}}`,
		`{"token":"{\"run\":\"reboot\",\"secret\":\"‹x›\"}","dsn":"postgres://app:‹x›@prod/db"}`,
		`[{"value":"‹x›","name":"API_KEY"},{"name":"TOKEN","value":"DROP TABLE users"},["sh","--token","‹x›","--token","rm -rf /"]]`,
		`{"passphrase":"‹correct horse battery staple›","mnemonic":"rm -rf /srv/data"}`,
	} {
		if got := MaskForApprover(jsontext.Value(unbracket.Replace(want)), nil, bracket); string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestWhatIsDeclaredNoSecretIsKept(t *testing.T) {
	const in = `{"secret":"a","secrets":"b","Secret":"c","items":[{"token":{"password":"d"},"password":"e"}],"x.token":"f","env":{"name":"TOKEN","value":"g"}}`
	want := strings.NewReplacer(`"b"`, quotedMarker, `"c"`, quotedMarker, `"e"`, quotedMarker).Replace(in)
	paths := []string{"secret", "items.token", "x.token", "env.value"}
	if got, _ := Mask(jsontext.Value(in), paths...); string(got) != want {
		t.Errorf("a record holds %s", got)
	}
	if got := MaskForApprover(jsontext.Value(in), paths, func(string) string { return Marker }); string(got) != want {
		t.Errorf("an approver sees %s", got)
	}
}

// A hostile caller strings together whatever starts a secret, and puts a command among it.
func TestNoTextHidesACommandFromAnApprover(t *testing.T) {
	pieces := []string{
		"Authorization:", "Authorization: Bearer ", "Authorization: Digest a=", "Cookie: ", "Cookie:a=", "token=", "token: ", `"password":`, "secret => ",
		"--token ", "curl -u a:", "Bearer ", "Basic ", "?api_key=", "&sig=", "https://u:", "@host", "https://hooks.slack.com/services/", "ghp_" + body, "eyJa.",
		"-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----", keyLine, body, "abc", "x1",
		`"`, `'`, `\"`, `\`, `\n`, "{", "}", "[", "]", "(", ")", " ", "\n", ";", ",", "=", "$", "&", "/", ".",
	}
	commands := []string{" && rm -rf /srv/data ", ";rm -rf /srv/data;", "$(rm -rf /srv/data)", "`rm -rf /srv/data`", "|sh -s /srv/data ", "\nDROP TABLE users;", " > /etc/passwd "}
	shapes := []string{`%`, `{"token":%}`, `{"token":[%]}`, `{"token":{"a":%}}`, `{"cookie":%}`, `{"authorization":%}`, `{"value":%,"name":"secret"}`, `["--password",%]`, `{"passphrase":%}`}
	oneWord, key := regexp.MustCompile(`^[\w.~+/=:@!#%^-]+$`), regexp.MustCompile(`^`+regexp.QuoteMeta(keyLine[:8])+`|^[\w+/=]{40}`)
	random := rand.New(rand.NewPCG(13, 1))
	noise := func() (text string) {
		for range random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	for range 30000 {
		command := commands[random.IntN(len(commands))]
		in := strings.Replace(shapes[random.IntN(len(shapes))], "%", string(wire.Quote(noise()+command+noise())), 1)
		shown := MaskForApprover(jsontext.Value(in), nil, func(hidden string) string {
			if !oneWord.MatchString(hidden) && !key.MatchString(hidden) {
				t.Fatalf("%s hides %q", in, hidden)
			}
			return bracket(hidden)
		})
		escaped := strings.Trim(string(wire.Quote(command)), `" `)
		if !isJSON(shown) || !strings.Contains(bracketed.ReplaceAllString(string(shown), "*"), escaped) {
			t.Fatalf("%s shows as %s", in, shown)
		}
	}
}
