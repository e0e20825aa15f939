package cloud

import (
	"crypto/x509"
	"os"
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
