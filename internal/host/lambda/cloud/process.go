package cloud

import (
	"crypto/x509"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// loadRoots parses the certificate authorities while Lambda initializes the function. Left to the first
// handshake, that would fall within a store operation's one second, on a fraction of a processor.
func loadRoots() error {
	// Go reads the system's bundle and then its directories, which hold the same certificates again.
	if os.Getenv("SSL_CERT_DIR")+os.Getenv("SSL_CERT_FILE") == "" && hasBundle() {
		if err := os.Setenv("SSL_CERT_DIR", "/nonexistent"); err != nil {
			return err
		}
	}
	_, err := x509.SystemCertPool()
	return err
}

// hasBundle looks where Amazon Linux and Debian keep all their authorities in one file.
func hasBundle() bool {
	for _, name := range []string{"/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt"} {
		if file, err := os.Stat(name); err == nil && file.Size() > 0 {
			return true
		}
	}
	return false
}

// paceCollector lets the heap grow by about 12 MiB between collections. By default it may double, which
// means several collections in a cold start, and twice the memory once large catalogs are loaded.
// A memory limit would do the same, but would thrash on a result that takes the heap over it.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{}) // after the next collection
}

func gcPercent(live uint64) int {
	const (
		growth = 12 << 20
		least  = 25  // keeps the collector's work in proportion to what is allocated
		most   = 300 // Go scales its least heap, 4 MiB, by the percentage too.
	)
	return int(min(max(100*growth/max(live, 1), least), most))
}
