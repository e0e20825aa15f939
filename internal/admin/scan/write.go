package scan

import (
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// WriteText writes findings for a person, with a count at the end.
func WriteText(w io.Writer, findings []Finding) error {
	var b strings.Builder
	counts := map[Severity]int{}
	for _, f := range findings {
		counts[f.Severity]++
		fmt.Fprintf(&b, "%-6s  %s  %s/%s  %s\n        %s\n        %s\n\n", f.Severity, f.Rule, f.Server, f.Tool, f.Place, f.Message, f.Remedy)
	}
	if len(findings) == 0 {
		b.WriteString("No findings.\n")
	} else {
		fmt.Fprintf(&b, "%d high, %d medium, %d low.\n", counts[High], counts[Medium], counts[Low])
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// WriteJSON writes findings as one array.
func WriteJSON(w io.Writer, findings []Finding) error {
	return writeIndented(w, append([]Finding{}, findings...))
}

func writeIndented(w io.Writer, v any) error {
	data, err := wire.Marshal(v)
	if err != nil {
		return err
	}
	return jsontext.NewEncoder(w, jsontext.WithIndent("  ")).WriteValue(data)
}

type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name  string      `json:"name"`
			Rules []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Results []sarifResult `json:"results"`
}

type sarifRule struct {
	ID   string    `json:"id"`
	Help sarifText `json:"help"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifResult struct {
	RuleID    string           `json:"ruleId"`
	Level     string           `json:"level"`
	Message   sarifText        `json:"message"`
	Locations [1]sarifLocation `json:"locations"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
	} `json:"physicalLocation,omitzero"`
	Logical [1]struct {
		Name string `json:"fullyQualifiedName"`
	} `json:"logicalLocations"`
}

// WriteSARIF writes findings as SARIF 2.1.0. file is the path that was scanned,
// or empty for a live server.
func WriteSARIF(w io.Writer, findings []Finding, file string) error {
	levels := map[Severity]string{High: "error", Medium: "warning", Low: "note"}
	// In a SARIF message brackets make links, which quoted text must not.
	plain := strings.NewReplacer("[", `\[`, "]", `\]`)
	var run sarifRun
	driver := &run.Tool.Driver
	driver.Name = "mcpgate"
	for _, f := range findings {
		if !slices.ContainsFunc(driver.Rules, func(r sarifRule) bool { return r.ID == f.Rule }) {
			driver.Rules = append(driver.Rules, sarifRule{f.Rule, sarifText{f.Remedy}})
		}
		name := f.Server + "/" + f.Tool
		result := sarifResult{RuleID: f.Rule, Level: levels[f.Severity], Message: sarifText{plain.Replace(name + ": " + f.Message + " " + f.Remedy)}}
		result.Locations[0].Physical.Artifact.URI = (&url.URL{Path: filepath.ToSlash(file)}).String()
		result.Locations[0].Logical[0].Name = name + f.Place
		run.Results = append(run.Results, result)
	}
	return writeIndented(w, sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
}
