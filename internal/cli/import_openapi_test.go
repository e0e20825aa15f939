package cli

import (
	"fmt"
	"net/http"
	"os"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"
)

// A describedAPI serves a script's files, and keeps the line of each request.
type describedAPI struct {
	mu       sync.Mutex
	requests []string
}

// restapi DIRECTORY serves the files of a directory at $API. Those under /private need the header X-Key.
func startAPI(ts *testscript.TestScript, _ bool, args []string) {
	api, directory := &describedAPI{}, ts.MkAbs(args[0])
	mux := http.NewServeMux()
	serve := func(w http.ResponseWriter, r *http.Request) {
		if data, err := os.ReadFile(directory + r.URL.Path); err != nil {
			http.NotFound(w, r)
		} else {
			_, _ = w.Write(data)
		}
	}
	mux.HandleFunc("/", serve)
	mux.HandleFunc("/private/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		serve(w, r)
	})
	serversOf(ts).api = api
	ts.Setenv("API", serversOf(ts).serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		api.mu.Lock()
		api.requests = append(api.requests, r.Method+" "+r.RequestURI)
		api.mu.Unlock()
		mux.ServeHTTP(w, r)
	})))
}

// requests prints those that $API has had since the last time.
func printRequests(ts *testscript.TestScript, _ bool, _ []string) {
	api := serversOf(ts).api
	api.mu.Lock()
	defer api.mu.Unlock()
	out := ts.Stdout()
	for _, request := range api.requests {
		fmt.Fprintln(out, request)
	}
	api.requests = nil
}
