// Package sse reads and writes server-sent events (WHATWG HTML, section 9.2). The Reader follows section
// 9.2.6, "Interpreting an event stream", except that it bounds sizes and returns an unfinished last event.
package sse

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// ContentType is the media type of an event stream.
const ContentType = "text/event-stream"

// ErrTooLarge reports an event whose data exceeds the Reader's limit.
var ErrTooLarge = errors.New("the event is too large")

const (
	maxField  = 4096 // a longer line is ignored, unless it holds data
	minBuffer = 4096
	dataField = "data:"
)

// An Event is one message of a stream.
type Event struct {
	Name string // "" for the default, which is "message"
	Data []byte
}

// A Reader parses a stream in one buffer, whose size depends on Limit and not on the stream's length. Data
// that comes on one line is returned without a copy.
type Reader struct {
	// Limit bounds the data of one event. It may change between calls of Next.
	Limit int
	// LastID is the last event ID as of the last complete event, to send as Last-Event-ID (section 9.2.4).
	LastID string
	// Retry is the wait that the server asks for before a reconnection, or zero.
	Retry time.Duration

	source  io.Reader
	err     error
	buffer  []byte
	next    int // where the unparsed bytes begin
	scanned int // how many of them are known to hold no line end

	pastBOM  bool // one leading byte order mark is skipped
	afterCR  bool // a line feed that comes next belongs to the last line
	skipLine bool // the current line is too long to keep
	skipData bool // the current event has been reported as too large

	id, name           string
	hasData            bool
	dataStart, dataEnd int // the current event's data in buffer
}

// NewReader returns a Reader that works in buffer, which may be nil, and replaces it if it is too small.
func NewReader(source io.Reader, buffer []byte, limit int) *Reader {
	return &Reader{Limit: limit, source: source, buffer: buffer[:0]}
}

// Buffer returns the memory that the Reader works in, for reuse.
func (r *Reader) Buffer() []byte { return r.buffer }

// Resume goes on with a new connection, keeping LastID and Retry.
func (r *Reader) Resume(source io.Reader) {
	*r = Reader{Limit: r.Limit, LastID: r.LastID, Retry: r.Retry, id: r.LastID, source: source, buffer: r.buffer[:0]}
}

// Next returns the next event, whose data is valid until the following call.
//
// With ErrTooLarge it returns the first Limit bytes, and the following call
// skips the rest. With io.EOF it returns any event that lacked its blank line,
// which may be whole or may have been cut short.
func (r *Reader) Next() (Event, error) {
	for {
		from, to, ok := r.nextLine()
		switch {
		case ok && from == to: // A blank line dispatches the event.
			r.LastID, r.skipData = r.id, false
			if event := r.takeEvent(); event.Data != nil {
				return event, nil
			}
		case ok:
			r.processField(from, to)
		case r.err == nil && r.lineTooLong():
			r.processField(r.next, len(r.buffer))
			r.next, r.scanned, r.skipLine = len(r.buffer), 0, true
		case r.err == nil:
			r.fill()
		case r.next < len(r.buffer):
			r.processField(r.next, len(r.buffer))
			r.next, r.scanned = len(r.buffer), 0
		case errors.Is(r.err, io.EOF):
			return r.takeEvent(), io.EOF
		default:
			return Event{}, r.err
		}
		if r.dataEnd-r.dataStart > r.Limit {
			r.dataEnd, r.skipData = r.dataStart+r.Limit, true
			return r.takeEvent(), ErrTooLarge
		}
	}
}

func (r *Reader) takeEvent() (event Event) {
	if r.hasData {
		event = Event{Name: r.name, Data: r.buffer[r.dataStart:r.dataEnd:r.dataEnd]}
	}
	r.name, r.hasData, r.dataStart, r.dataEnd = "", false, 0, 0
	return event
}

// nextLine consumes the next whole line in the buffer, and returns its bounds. A line ends in CRLF, LF or CR
// (section 9.2.5).
func (r *Reader) nextLine() (from, to int, ok bool) {
	const bom = "\xef\xbb\xbf"
	if !r.pastBOM {
		if len(r.buffer) < len(bom) && string(r.buffer) == bom[:len(r.buffer)] {
			return 0, 0, false
		}
		if r.pastBOM = true; bytes.HasPrefix(r.buffer, []byte(bom)) {
			r.next = len(bom)
		}
	}
	for r.next < len(r.buffer) {
		if r.afterCR && r.buffer[r.next] == '\n' {
			r.next++
		}
		r.afterCR = false
		end := lineEnd(r.buffer, r.next+r.scanned)
		if end < 0 {
			if r.skipLine {
				r.next = len(r.buffer)
			}
			r.scanned = len(r.buffer) - r.next
			break
		}
		from, r.next, r.scanned, r.afterCR = r.next, end+1, 0, r.buffer[end] == '\r'
		if !r.skipLine {
			return from, end, true
		}
		r.skipLine = false
	}
	return 0, 0, false
}

// lineEnd returns the offset of the first CR or LF from at on, or -1. It looks
// a window at a time, so that a stream with only one of the two stays linear.
func lineEnd(text []byte, at int) int {
	const size = 2048
	for ; at < len(text); at += size {
		window := text[at:min(at+size, len(text))]
		lf := bytes.IndexByte(window, '\n')
		if lf >= 0 {
			window = window[:lf]
		}
		if cr := bytes.IndexByte(window, '\r'); cr >= 0 {
			return at + cr
		}
		if lf >= 0 {
			return at + lf
		}
	}
	return -1
}

// lineTooLong reports whether the unfinished line is already too long to keep.
func (r *Reader) lineTooLong() bool {
	line := r.buffer[r.next:]
	if r.skipData || !bytes.HasPrefix(line, []byte(dataField)) {
		return len(line) > maxField
	}
	size := len(line) - len(dataField+" ")
	return size > 0 && r.dataEnd-r.dataStart+size > r.Limit
}

// processField acts on one line (section 9.2.6). It ignores a comment, whose name is empty, an unknown
// field, an id with a NUL, and a retry that is not all digits.
func (r *Reader) processField(from, to int) {
	name, value, _ := bytes.Cut(r.buffer[from:to], []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch {
	case string(name) == "data":
		r.addData(to-len(value), to)
	case to-from > maxField:
	case string(name) == "event" && string(value) == "message":
		r.name = ""
	case string(name) == "event":
		r.name = string(value)
	case string(name) == "id" && bytes.IndexByte(value, 0) < 0:
		r.id = string(value)
	case string(name) == "retry":
		if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
			r.Retry = time.Duration(ms) * time.Millisecond
		}
	}
}

func (r *Reader) addData(from, to int) {
	switch {
	case r.skipData:
	case r.hasData: // The field names in between leave room to join the lines in place.
		r.buffer[r.dataEnd] = '\n'
		r.dataEnd += 1 + copy(r.buffer[r.dataEnd+1:], r.buffer[from:to])
	default:
		r.hasData, r.dataStart, r.dataEnd = true, from, to
	}
}

// fill reads more of the stream.
func (r *Reader) fill() {
	if len(r.buffer) == cap(r.buffer) || !r.hasData && r.next == len(r.buffer) {
		r.compact()
	}
	n, err := r.source.Read(r.buffer[len(r.buffer):cap(r.buffer)])
	r.buffer, r.err = r.buffer[:len(r.buffer)+n], err
}

// compact moves the bytes that are still needed to the front, into a larger buffer if they fill over half.
func (r *Reader) compact() {
	data, unparsed := r.buffer[r.dataStart:r.dataEnd], r.buffer[r.next:]
	buffer := r.buffer[:0]
	needed := len(data) + len(unparsed)
	if size := min(max(2*needed, minBuffer), max(r.Limit, needed)+2*maxField); size > cap(buffer) {
		buffer = make([]byte, 0, size)
	}
	r.buffer = append(append(buffer, data...), unparsed...)
	r.dataStart, r.dataEnd, r.next = 0, len(data), len(data)
}
