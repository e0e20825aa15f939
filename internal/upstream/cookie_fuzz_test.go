package upstream

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

func FuzzAServersCookieLeavesTheEntrysAlone(f *testing.F) {
	f.Add("node=7; Path=/; Max-Age=60", `key="other"`)
	f.Add("a=b c,d", "a=; Expires=Thu, 01 Jan 1970 00:00:00 GMT")
	f.Fuzz(func(t *testing.T, first, second string) {
		var jar cookieJar
		jar.takeFrom(&http.Response{Header: http.Header{"Set-Cookie": {first, second}}}, time.Unix(1e9, 0))
		request := &http.Request{Header: http.Header{"Cookie": {"key=secret"}}}
		jar.addTo(request)
		sent := request.Header.Get("Cookie")
		if keys := request.CookiesNamed("key"); len(keys) != 1 || keys[0].Value != "secret" ||
			strings.Count(sent, ";") > 2 || strings.ContainsAny(sent, "\r\n\x00") || jar.get().size() > maxCookieBytes {
			t.Fatalf("after %q and %q, a request has %q", first, second, sent)
		}
	})
}
