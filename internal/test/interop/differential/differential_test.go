//go:build interop

// Package differential_test runs the same steps against real servers directly and through the gateway.
package differential_test

import (
	_ "embed"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/interop"
)

//go:embed testdata/gateway.yaml
var configuration string

// A server is a real one, with the steps to take against it.
type server struct {
	name, url string
	newest    string // of the revisions that it speaks
	logLevel  string
	steps     func(sdk) steps
	routes    []route
}

// A route is one of a server's entries in the gateway.
type route struct {
	entry string
	only  string // the revision of the clients that take it, if not all do
	runs  bool   // the clients name runs, since they have no sessions to part them
}

func (s server) routesOf(client sdk) []route {
	return slices.DeleteFunc(slices.Clone(s.routes), func(r route) bool { return r.only != "" && r.only != client.revision })
}

// An entry is part of a server's in the configuration.
type entry struct {
	ID, Revision string
	AllowTools   []string `yaml:"allow_tools"`
}

func (r route) configured(t *testing.T) entry {
	var file struct{ Servers []entry }
	assert.NoError(t, yaml.Unmarshal([]byte(configuration), &file))
	return file.Servers[slices.IndexFunc(file.Servers, func(e entry) bool { return e.ID == r.entry })]
}

func TestDirectlyAndThroughTheGateway(t *testing.T) {
	site, fastMCP, everything, playwright := startSite(t), startFastMCP(t), interop.Everything(t, "streamableHttp"), startPlaywright(t)
	servers := []server{
		{"FastMCP", fastMCP, modern, "info", fastMCPSteps, []route{{entry: "fastmcp"}}},
		{"FastMCP in 2026-07-28", fastMCP, modern, "", modernFastMCPSteps, []route{{entry: "fastmcp-modern", only: legacy}}},
		// It logs between calls, at times of its own, so its logs are not noted.
		{"everything", everything, legacy, "", everythingSteps,
			[]route{{entry: "everything"}, {entry: "everything-older", only: modern}}},
		{"Playwright", playwright, legacy, "", func(sdk) steps { return playwrightSteps(site) },
			[]route{{entry: "playwright", only: legacy}, {entry: "playwright", only: modern, runs: true}}},
	}
	filled := strings.NewReplacer("FASTMCP_URL", fastMCP, "EVERYTHING_URL", everything, "PLAYWRIGHT_URL", playwright).Replace(configuration)
	gateway := interop.Serve(t, interop.FreeAddress(t), filled)

	// Not t.Parallel, which would let only as many run as there are cores: they mostly wait.
	var running sync.WaitGroup
	var seen tally
	for _, s := range servers {
		running.Go(func() {
			for _, client := range sdks {
				if routes := s.routesOf(client); len(routes) > 0 {
					t.Run(s.name+"/"+client.String(), func(t *testing.T) { s.compare(t, client, gateway, routes, &seen) })
				}
			}
		})
	}
	running.Wait()

	t.Run("every difference occurs", func(t *testing.T) {
		for _, d := range differences {
			if _, occurred := seen.Load(d.name); !occurred {
				t.Errorf("%q never occurred: remove it, here and in docs/protocol.md", d.name)
			}
		}
	})
}

// A tally has the names of the differences that occurred.
type tally struct{ sync.Map }

func (s server) compare(t *testing.T, client sdk, gateway *interop.Gateway, routes []route, seen *tally) {
	sc := script{URL: s.url + "/mcp", LogLevel: s.logLevel, Steps: s.steps(client)}
	steps := slices.Concat(sc.Steps...)
	direct := client.run(t, sc)
	for i, step := range steps {
		if len(step.want) == 0 || !direct[i].holds(step.want...) {
			t.Errorf("%s gave directly %s, want %q in it", step, direct[i].text(), step.want)
		}
	}
	for _, r := range routes {
		sc.URL, sc.Key, sc.Runs = gateway.URL+"/mcp/servers/"+r.entry, interop.AgentKey, r.runs
		through, entry := client.run(t, sc), r.configured(t)
		for i, step := range steps {
			p := pair{
				step: step, direct: direct[i].clone(), through: through[i].clone(),
				allowed: entry.AllowTools, modernServer: s.newest == modern, eras: client.revision == modern && s.newest != modern && entry.Revision == "",
			}
			for _, d := range differences {
				if d.erase(&p) {
					seen.Store(d.name, true)
				}
			}
			if diff := p.diff(); diff != "" {
				t.Errorf("%s differs in a way that is not listed (-directly +through %s):\n%s", step, r.entry, diff)
			}
		}
	}
}

func TestTheDocsListTheDifferences(t *testing.T) {
	page := string(assert.OK(os.ReadFile(interop.Path(t, "docs/protocol.md")))(t))
	_, section, _ := strings.Cut(page, "\n## Differences from a direct connection\n")
	section, _, _ = strings.Cut(section, "\n#")
	_, rows, _ := strings.Cut(section, "--- |\n")
	var documented, tested []string
	for _, row := range regexp.MustCompile(`(?m)^\| (.+?) \|`).FindAllStringSubmatch(rows, -1) {
		documented = append(documented, row[1])
	}
	for _, d := range differences {
		tested = append(tested, d.name)
	}
	assert.Strings(t, slices.Sorted(slices.Values(documented)), slices.Sorted(slices.Values(tested))...)
}
