//go:build interop

package conformance_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"

	"mcpgate/internal/test/interop"
)

// A check is one line of a scenario's results.
type check struct{ ID, Status, ErrorMessage string }

// A verdict sums up a scenario's checks. The suite's own summary shows all but failed as a pass.
type verdict string

const (
	passed    verdict = "passed"
	warned    verdict = "warned"
	failed    verdict = "failed"
	unchecked verdict = "checked nothing"
)

func judge(checks []check) verdict {
	has := func(status string) bool {
		return slices.ContainsFunc(checks, func(c check) bool { return c.Status == status })
	}
	switch {
	case has("FAILURE"):
		return failed
	case has("WARNING"):
		return warned
	case has("SUCCESS"):
		return passed
	}
	return unchecked
}

// runSuite runs the conformance suite, and returns the folder of its results.
func runSuite(t *testing.T, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	output, err := interop.Command(t, "conformance", append(args, "--output-dir", dir)...).CombinedOutput()
	// It exits with 1 for any failure, and some are expected.
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1) {
		t.Fatalf("the suite ended with %v:\n%s", err, output)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the suite printed:\n%s", output[max(0, len(output)-8192):])
		}
	})
	return dir
}

// wantVerdicts fails unless each scenario passed or has exactly its expected verdict.
// A scenario's results are in a folder whose path is prefix, its name and the time.
func wantVerdicts(t *testing.T, prefix string, scenarios []string, expected map[string]verdict) {
	t.Helper()
	tally := map[verdict]int{}
	for _, scenario := range scenarios {
		files, _ := filepath.Glob(prefix + scenario + "-????-??-??T*/checks.json")
		if len(files) != 1 {
			t.Errorf("%s has %d results", scenario, len(files))
			continue
		}
		var checks []check
		decode(t, files[0], json.Unmarshal, &checks)
		want, listed := expected[scenario]
		if !listed {
			want = passed
		}
		got := judge(checks)
		if tally[got]++; got != want {
			t.Errorf("%s %s, want %s: %+v", scenario, got, want, checks)
		}
	}
	for scenario := range expected {
		if !slices.Contains(scenarios, scenario) {
			t.Errorf("%s is not among the scenarios", scenario)
		}
	}
	t.Logf("of %d scenarios: %v", len(scenarios), tally)
}

// requirements name the server scenarios that the suite scores for a revision, and those that it only runs.
type requirements struct {
	Server    []string
	NotScored []struct{ Scenario string } `yaml:"not_scored"`
}

func requirementsOf(t *testing.T, revision string) (r requirements) {
	t.Helper()
	decode(t, interop.Script(t, "node_modules/@modelcontextprotocol/conformance/requirements/"+revision+".yaml"), yaml.Unmarshal, &r)
	return r
}

func decode(t *testing.T, file string, unmarshal func([]byte, any) error, into any) {
	t.Helper()
	data, err := os.ReadFile(file)
	if err == nil {
		err = unmarshal(data, into)
	}
	if err != nil {
		t.Fatalf("%s: %v", file, err)
	}
}
