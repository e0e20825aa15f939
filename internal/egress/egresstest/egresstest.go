// Package egresstest is a private certificate authority and a proxy, on loopback.
package egresstest

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

// An Authority signs servers' certificates.
type Authority struct {
	DER []byte
	PEM string

	certificate *x509.Certificate
	key         ed25519.PrivateKey
}

// NewAuthority returns an authority that nobody trusts yet.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{certificate: &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, NotAfter: time.Now().Add(time.Hour)}}
	a.certificate.Subject.CommonName = rand.Text()
	_, a.key, _ = ed25519.GenerateKey(nil)
	a.DER = a.sign(t, a.certificate, a.key.Public())
	a.PEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.DER}))
	return a
}

func (a *Authority) sign(t testing.TB, certificate *x509.Certificate, key crypto.PublicKey) []byte {
	signed, err := x509.CreateCertificate(rand.Reader, certificate, a.certificate, key, a.key)
	if err != nil {
		t.Fatal(err)
	}
	return signed
}

// Serve starts an HTTPS server whose certificate is for 127.0.0.1 and the names.
func (a *Authority) Serve(t testing.TB, handler http.Handler, names ...string) *httptest.Server {
	public, key, _ := ed25519.GenerateKey(nil)
	leaf := &x509.Certificate{DNSNames: names, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: a.certificate.NotAfter}
	signed := a.sign(t, leaf, public)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: key}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // Tests refuse its certificate on purpose.
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

// A Proxy opens tunnels to its Routes, and connects to nothing else.
type Proxy struct {
	// Routes lead from the host and port that is asked for to a server.
	Routes map[string]*httptest.Server
	// Login is the user:password that it wants, if any.
	Login string

	mu    sync.Mutex
	asked []string
}

// Asked returns the destinations that it was asked for since the last call.
func (p *Proxy) Asked() (asked []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	asked, p.asked = p.asked, nil
	return asked
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.asked = append(p.asked, r.Host)
	p.mu.Unlock()
	switch server := p.Routes[r.Host]; {
	case p.Login != "" && r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(p.Login)):
		w.WriteHeader(http.StatusProxyAuthRequired)
	case r.Method != http.MethodConnect || server == nil:
		w.WriteHeader(http.StatusForbidden)
	default:
		tunnel(w, server.Listener.Addr().String())
	}
}

func tunnel(w http.ResponseWriter, address string) {
	far, err := net.Dial("tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n")
	go func() { _, _ = io.Copy(far, near); far.Close() }()
	_, _ = io.Copy(near, far)
}
