package audit

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

func exportedCSV(t *testing.T, r Record) (header, row []string) {
	t.Helper()
	var out bytes.Buffer
	assert.NoError(t, WriteCSV(&out, Rows([]Record{r})))
	rows, err := csv.NewReader(&out).ReadAll()
	if err != nil || len(rows) != 2 {
		t.Fatalf("read %q, %v", rows, err)
	}
	return rows[0], rows[1]
}

func TestCSVCellsStayText(t *testing.T) {
	for cell, want := range map[string]string{
		`plain, "quoted"`: `plain, "quoted"`,
		"=1+1":            "'=1+1",
		"+1":              "'+1",
		"-1":              "'-1",
		"@SUM(A1)":        "'@SUM(A1)",
		"  =1":            "'  =1",
		"＝1":              "'＝1",
		"a;=1":            "a;'=1",
		"\t=1":            `\u0009=1`,
		"a\r\n=1":         `a\u000d\u000a=1`,
		"\x1b[2J\u202e":   `\u001b[2J\u202e`,
	} {
		header, row := exportedCSV(t, Record{Tool: cell})
		if got := row[slices.Index(header, "tool")]; got != want {
			t.Errorf("%q became %q, want %q", cell, got, want)
		}
	}
}

func TestCSVHasEveryField(t *testing.T) {
	header, _ := exportedCSV(t, Record{})
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Record]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous && !slices.Contains(header, name) {
			t.Errorf("no column for %s", name)
		}
	}
}

func TestJSONLinesKeepTheirMeaningAndEndWhole(t *testing.T) {
	r := Record{Tool: "a\u009b\u2028\U000e0041", Arguments: []byte("{\n\"n\": 9007199254740993}")}
	var out bytes.Buffer
	err := WriteJSONLines(&out, func(yield func(Record, error) bool) {
		_ = yield(r, nil) && yield(Record{}, io.ErrUnexpectedEOF)
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) || strings.IndexByte(out.String(), '\n') != out.Len()-1 || strings.ContainsAny(out.String(), r.Tool[1:]) {
		t.Fatalf("wrote %q, %v", &out, err)
	}
	var got Record
	if err := wire.Unmarshal(out.Bytes(), &got); err != nil || got.Tool != r.Tool || string(got.Arguments) != `{"n":9007199254740993}` {
		t.Errorf("read back %+v, %v", got, err)
	}
}
