package sse

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// chunked yields at most size bytes a read.
type chunked struct {
	io.Reader
	size int
}

func (c chunked) Read(p []byte) (int, error) { return c.Reader.Read(p[:min(len(p), c.size)]) }

// readAll describes each event as name=data, or as cut=data if it is too large.
func readAll(r *Reader) (events []string) {
	for {
		event, err := r.Next()
		if errors.Is(err, ErrTooLarge) {
			event.Name, err = "cut", nil
		}
		if event.Data != nil {
			events = append(events, event.Name+"="+string(event.Data))
		}
		if err != nil {
			return events
		}
	}
}

func TestReader(t *testing.T) {
	for stream, want := range map[string][]string{
		"data: a\n\ndata: b\n\n":                        {"=a", "=b"},
		"data: a\r\ndata: b\r\n\r\ndata: c\r\r":         {"=a\nb", "=c"},
		"\ufeffdata:a\n\n":                              {"=a"},
		"data:  a:b \n\n":                               {"= a:b "},
		": hi\n\n\n\nid: 1\n\nunknown\n\n":              nil,
		"data\n\ndata:\ndata\n\n":                       {"=", "=\n"},
		"event: e\n\ndata: a\n\n":                       {"=a"},
		"data: a\nevent: e\n\nevent: message\ndata:b\n": {"e=a", "=b"},
		"data: 12345678\n\ndata: 123456789\n\ndata: a":  {"=12345678", "cut=12345678", "=a"},
		"data: 1234\ndata: 5678\ndata: 9\n\ndata: a\n":  {"cut=1234\n567", "=a"},
	} {
		for _, size := range []int{1, 2, 1000} {
			if got := readAll(NewReader(chunked{strings.NewReader(stream), size}, nil, 8)); !slices.Equal(got, want) {
				t.Errorf("%q in reads of %d: got %q, want %q", stream, size, got, want)
			}
		}
	}
}

func TestResumeKeepsOnlyWhatWasComplete(t *testing.T) {
	stream := "id: 1\nretry: 250\n\nid: \x00\nretry: soon\n\nid: 2\ndata: torn"
	r := NewReader(io.MultiReader(strings.NewReader(stream), iotest.ErrReader(io.ErrUnexpectedEOF)), nil, 100)
	if event, err := r.Next(); event.Data != nil || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("got %q and %v from a broken stream", event.Data, err)
	}
	r.Resume(strings.NewReader("data: whole\n\n"))
	if got := readAll(r); !slices.Equal(got, []string{"=whole"}) || r.LastID != "1" || r.Retry != 250*time.Millisecond {
		t.Errorf("got %q, id %q, retry %v", got, r.LastID, r.Retry)
	}
}

func TestEventIsReturnedWithoutReadingAhead(t *testing.T) {
	for _, stream := range []string{"data: a\n\n", "data: a\r\r"} {
		r := NewReader(io.MultiReader(strings.NewReader(stream), iotest.ErrReader(errors.New("read ahead"))), nil, 100)
		if event, _ := r.Next(); string(event.Data) != "a" || r.err != nil {
			t.Errorf("%q: got %q and %v", stream, event.Data, r.err)
		}
	}
}

func TestMemoryFollowsTheLimit(t *testing.T) {
	const limit = 20_000
	for _, unit := range []string{"x", ":", ": hi\n", "data: x\n", "data: x\n\n", "data\n", "\r", "id: 1\n"} {
		r := NewReader(strings.NewReader("data: "+strings.Repeat(unit, 1<<17/len(unit))), nil, limit)
		if readAll(r); cap(r.Buffer()) > limit+4*maxField {
			t.Errorf("a flood of %q took %d bytes", unit, cap(r.Buffer()))
		}
	}
}

func TestWrittenEventsCannotForgeFields(t *testing.T) {
	var stream bytes.Buffer
	for _, event := range []Event{{Name: "a\r\ndata: b", Data: []byte(" 1\r\n\nevent: c\r2\n")}, {}} {
		stream.Write(event.Append(nil))
		stream.WriteString(KeepAlive)
	}
	want := []string{"adata: b= 1\n\nevent: c\n2\n", "="}
	if got := readAll(NewReader(&stream, nil, 100)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

var lineBreak = regexp.MustCompile("\r\n|\r|\n")

// model is the standard's algorithm, with the whole stream in memory.
func model(stream string, limit int) (events []string) {
	var name string
	var data []string
	for _, line := range append(lineBreak.Split(strings.TrimPrefix(stream, "\ufeff"), -1), "") {
		field, value, _ := strings.Cut(line, ":")
		value = strings.TrimPrefix(value, " ")
		switch {
		case field == "data":
			data = append(data, value)
		case field == "event" && len(line) <= maxField:
			if name = value; name == "message" {
				name = ""
			}
		case line == "":
			if text := strings.Join(data, "\n"); len(text) > limit {
				events = append(events, "cut="+text[:limit])
			} else if data != nil {
				events = append(events, name+"="+text)
			}
			name, data = "", nil
		}
	}
	return events
}

func agreesWithModel(t *testing.T, stream string, size, limit int) {
	got := readAll(NewReader(chunked{strings.NewReader(stream), size}, nil, limit))
	if want := model(stream, limit); !slices.Equal(got, want) {
		t.Fatalf("%.200q in reads of %d under %d: got %.80q, want %.80q", stream, size, limit, got, want)
	}
}

func TestReaderAgreesWithModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"data", "data:", "data: ", "\ndata: ", "event: ", "id: ", ":", " ", "a", "\n", "\n", "\r", "\r\n", strings.Repeat("x", 2100)}
	for range 120 {
		var stream strings.Builder
		for range random.IntN(60) {
			stream.WriteString(pieces[random.IntN(len(pieces))])
		}
		agreesWithModel(t, stream.String(), 1<<random.IntN(14), 1<<random.IntN(15))
	}
}

func FuzzReader(f *testing.F) {
	f.Add("\ufeffevent: e\r\ndata: a\rdata\n\n: c\nid: 1\nretry: 5\ndata:123456789", uint8(0), uint8(8))
	f.Fuzz(func(t *testing.T, stream string, size, limit uint8) {
		agreesWithModel(t, stream, int(size)+1, int(limit))
	})
}

func BenchmarkReader(b *testing.B) {
	stream := fmt.Appendf(nil, "event: message\ndata: %s\n\n", strings.Repeat("x", 100<<10))
	var buffer []byte
	b.SetBytes(int64(len(stream)))
	b.ReportAllocs()
	for b.Loop() {
		r := NewReader(bytes.NewReader(stream), buffer, 1<<20)
		if _, err := r.Next(); err != nil {
			b.Fatal(err)
		}
		buffer = r.Buffer()
	}
}
