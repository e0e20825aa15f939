package endpoint

import (
	"bytes"
	"crypto/sha256"
	"io"
	"net/http"
	"sync"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store/cache"
)

const (
	maxKnownCallers = 4096
	// maxPeek bounds the body that is read before its credential has been checked again.
	maxPeek = 256 << 10
)

// prefetch starts what a request will need, if its configuration or credential must be read first. It goes by what they
// last were, and decides nothing. A stranger gets no further than the reading of its credential.
// It reports whether anything had lapsed.
func (h *Handler) prefetch(r *http.Request, guess gateway.Request, bearer string) (lapsed bool) {
	ctx := r.Context()
	last, due := h.Gateway.PrefetchSnapshot(ctx)
	if bearer == "" || !due && h.Identity.Cached(bearer) {
		return false
	}
	var view *config.View
	if last != nil {
		guess.Snapshot, view = last, last.View
		if caller := h.known.find(bearer); caller != nil {
			guess.Caller = *caller
			h.prefetchMessage(r, guess)
		}
	}
	if due && h.Identity.Preload(ctx, view, bearer) && last == nil {
		if message, failure := wire.ParseRequest(peek(r), config.DefaultJSONDepth); failure == nil {
			h.Gateway.PrefetchCatalog(ctx, guess.Surface, &message)
		}
	}
	return true
}

func (h *Handler) prefetchMessage(r *http.Request, guess gateway.Request) {
	message, failure := wire.ParseRequest(peek(r), guess.Snapshot.View.Settings.Limits.JSONDepth)
	if h.openSession(r, &guess); failure != nil || message.ID == nil {
		return
	}
	if _, failure = readMessage(&guess, r.Header, &message); failure != nil {
		return
	}
	if guess.Via == gateway.ViaBroker {
		h.Broker.Prefetch(r.Context(), &guess)
	} else {
		h.Gateway.Prefetch(r.Context(), &guess)
	}
}

// peek returns the start of the body, and leaves all of it to be read.
func peek(r *http.Request) []byte {
	start, err := io.ReadAll(io.LimitReader(r.Body, maxPeek))
	r.Body = &peekedBody{r.Body, bytes.NewReader(start), err}
	return trimBody(start)
}

type peekedBody struct {
	io.ReadCloser
	start *bytes.Reader
	err   error // net/http reports a body that was cut short only once
}

func (b *peekedBody) Read(into []byte) (int, error) {
	switch {
	case b.start.Len() > 0:
		return b.start.Read(into)
	case b.err != nil:
		return 0, b.err
	}
	return b.ReadCloser.Read(into)
}

// knownCallers are those whom each credential stood for when it was last read.
type knownCallers struct {
	once    sync.Once
	callers callerCache
}

type callerCache = cache.Cache[[sha256.Size]byte, *identity.Caller]

func (k *knownCallers) table() *callerCache {
	k.once.Do(func() { k.callers.Limit, k.callers.Now = maxKnownCallers, time.Now })
	return &k.callers
}

func (k *knownCallers) find(bearer string) *identity.Caller {
	caller, _ := k.table().Last(sha256.Sum256([]byte(bearer)))
	return caller
}

func (k *knownCallers) keep(bearer string, caller identity.Caller) {
	k.table().Set(sha256.Sum256([]byte(bearer)), &caller)
}

// drop takes no room for a stranger's credential.
func (k *knownCallers) drop(bearer string) {
	if k.find(bearer) != nil {
		k.table().Set(sha256.Sum256([]byte(bearer)), nil)
	}
}
