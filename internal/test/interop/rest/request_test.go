//go:build interop

package rest_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/test/interop"
)

const usualSeed = 1

var seed = flag.Int("seed", usualSeed, "of the generated arguments; another may not need every exception")

var showExcepted = flag.Bool("excepted", false, "log each fault that an exception covers")

// tries is how many arguments are generated for one set. Some do not fit the schema, and some cannot be sent.
const tries = 60

// unsendable are the refusals of arguments that fit a schema, as docs/rest.md lists them.
var unsendable = regexp.MustCompile(`cannot be null or empty here|goes in a header|separates its items|another operation of the API|a segment such as|with a slash|shares its segment|a parameter of its own`)

// A trial calls tools with generated arguments, and has openapi-core read the requests.
type trial struct {
	*corpus
	bot                  gatetest.Client
	view                 *config.View
	generator, validator *script
	schemas              map[string]json.RawMessage // as tools/list gives them
	exceptions           []exception
	excepted             map[int]int
	sent, refused, clean int
}

func (c *corpus) validate(t *testing.T, documents []*document, exceptions []exception) {
	r := &trial{
		corpus: c, exceptions: exceptions, excepted: map[int]int{},
		generator: startScript(t, interop.Command(t, "node", interop.Script(t, "arguments.ts"))),
		validator: startScript(t, interop.Command(t, "python", assert.Must(filepath.Abs("testdata/validator.py")))),
	}
	c.apply(documents)
	r.bot, r.view = c.Client("bot"), assert.OK(c.Config.Load(t.Context(), nil))(t).View
	r.list(t)
	for _, d := range documents {
		file := d.asOpenAPI3(t)
		for _, o := range d.operations {
			if d.tools[o] != nil {
				r.tool(t, d, file, o)
			}
		}
	}
	t.Logf("%d requests were sent, and %d needed no exception; %d calls were refused as unsendable", r.sent, r.clean, r.refused)
	for i, e := range exceptions {
		if t.Logf("%d times: %s", r.excepted[i], e.reason); r.excepted[i] == 0 && *seed == usualSeed {
			t.Errorf("the exception %s is no longer needed", e.fault)
		}
	}
}

func (r *trial) list(t *testing.T) {
	r.schemas = map[string]json.RawMessage{}
	for params := "{}"; ; {
		var page struct {
			NextCursor string
			Tools      []struct {
				Name        string
				InputSchema json.RawMessage
			}
		}
		assert.NoError(t, json.Unmarshal(r.bot.Send("tools/list", params).Want(t, "ok").Result.JSON(), &page))
		for _, tool := range page.Tools {
			r.schemas[tool.Name] = tool.InputSchema
		}
		if params = fmt.Sprintf(`{"cursor":%q}`, page.NextCursor); page.NextCursor == "" {
			return
		}
	}
}

// asOpenAPI3 writes the document as the validator reads it. swagger2openapi loads nothing that a document refers to.
func (d *document) asOpenAPI3(t *testing.T) string {
	file := filepath.Join(t.TempDir(), "document.json")
	assert.NoError(t, os.WriteFile(file, []byte(d.canonical), 0o600))
	if d.swagger {
		interop.Run(t, interop.Command(t, "swagger2openapi", "--patch", "--outfile", file, file))
	}
	return file
}

func (r *trial) tool(t *testing.T, d *document, file string, o operation) {
	name := r.view.PublicName(d.id, d.tools[o].Name)
	if r.schemas[name] == nil {
		t.Errorf("%s: %s is not listed", d.name, o)
		return
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	assert.NoError(t, compiler.AddResource("urn:tool", decode(t, r.schemas[name])))
	schema := assert.OK(compiler.Compile("urn:tool"))(t)
	for _, set := range []string{"required", "all", "awkward"} {
		label := fmt.Sprintf("%s %s, %s", d.name, o, set)
		arguments, err := r.call(t, name, schema, set, label)
		if err != nil {
			r.fault(t, fmt.Sprintf("%s: no arguments: %v", label, err), "")
			continue
		}
		got := <-r.received
		var faults []string
		r.validator.ask(t, struct {
			request
			Document  string `json:"document"`
			Template  string `json:"template"`
			Arguments string `json:"arguments"`
		}{got, file, o.path, arguments}, &faults)
		assert.Equal(t, got.Method, o.method, label)
		if r.sent++; len(faults) == 0 {
			r.clean++
		}
		for _, fault := range faults {
			r.fault(t, label+": "+fault, fmt.Sprintf("\n%.600s\n%s\n%.600q", arguments, got.Target, got.Body))
		}
	}
}

// call makes one call that reaches the API, and returns its arguments.
func (r *trial) call(t *testing.T, tool string, schema *jsonschema.Schema, set, label string) (_ string, err error) {
	for try := range tries {
		var generated struct {
			Arguments json.RawMessage
			Error     string
		}
		r.generator.ask(t, struct {
			Schema   json.RawMessage `json:"schema"`
			Set      string          `json:"set"`
			Seed     uint32          `json:"seed"`
			Failures int             `json:"failures"`
		}{r.schemas[tool], set, crc32.ChecksumIEEE(fmt.Append(nil, *seed, label, try)) >> 1, try}, &generated)
		if generated.Error != "" {
			err = fmt.Errorf("the generator failed: %s", generated.Error)
			continue
		}
		if err = schema.Validate(decode(t, generated.Arguments)); err != nil {
			continue
		}
		reply := r.bot.Call(tool, string(generated.Arguments))
		if reply.Outcome() == "ok" {
			return string(generated.Arguments), nil
		}
		if err = fmt.Errorf("%s gave %s", generated.Arguments, reply.Body); reply.Outcome() != "invalid_arguments" || !unsendable.MatchString(reply.Text()) {
			break
		}
		r.refused++
	}
	return "", err
}

func (r *trial) fault(t *testing.T, fault, detail string) {
	fault = strings.ReplaceAll(fault, "\n", " ")
	if at := slices.IndexFunc(r.exceptions, func(e exception) bool { return e.fault.MatchString(fault) }); at >= 0 {
		r.excepted[at]++
		if *showExcepted {
			t.Logf("excepted: %.400s", fault)
		}
	} else {
		t.Errorf("%.900s%s", fault, detail)
	}
}

func decode(t *testing.T, value []byte) any {
	return assert.OK(jsonschema.UnmarshalJSON(bytes.NewReader(value)))(t)
}

// A script answers each line of JSON with another.
type script struct {
	in  *json.Encoder
	out *json.Decoder
}

func startScript(t *testing.T, cmd *exec.Cmd) *script {
	cmd.Stderr = os.Stderr
	s := &script{json.NewEncoder(assert.OK(cmd.StdinPipe())(t)), json.NewDecoder(assert.OK(cmd.StdoutPipe())(t))}
	assert.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // It is killed as the test ends.
	return s
}

func (s *script) ask(t *testing.T, question, answer any) {
	assert.NoError(t, s.in.Encode(question))
	assert.NoError(t, s.out.Decode(answer))
}
