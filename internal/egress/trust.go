package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"mcpgate/internal/text/charset"
)

// authorities are the certificate authorities that are kept as secrets.
type authorities struct {
	names  []string
	secret SecretReader

	mu   sync.Mutex
	text string // that pool was made from
	pool *x509.CertPool
}

// addTo returns roots with those of the authorities that can be read, and why any cannot.
func (a *authorities) addTo(ctx context.Context, roots *x509.CertPool) (_ *x509.CertPool, missing error) {
	if a == nil {
		return roots, nil
	}
	var text string
	for _, name := range a.names {
		value, err := a.secret(ctx, name)
		if err == nil && !x509.NewCertPool().AppendCertsFromPEM([]byte(value)) {
			err = fmt.Errorf("the secret %s holds no certificate in PEM form", name)
		}
		text, missing = text+value+"\n", cmp.Or(missing, err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if text != a.text {
		a.text, a.pool = text, copyOf(roots)
		a.pool.AppendCertsFromPEM([]byte(text))
	}
	return a.pool, missing
}

// copyOf returns a pool to add to. Nil roots are the system's, of which there may be none.
func copyOf(roots *x509.CertPool) *x509.CertPool {
	if roots != nil {
		return roots.Clone()
	}
	system, _ := x509.SystemCertPool()
	return cmp.Or(system, x509.NewCertPool())
}

// withFile returns roots with the certificates of a file, which is in PEM or DER form.
func withFile(roots *x509.CertPool, path string) (*x509.CertPool, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots = copyOf(roots)
	if certificate, err := x509.ParseCertificate(data); err == nil {
		roots.AddCert(certificate)
		return roots, nil
	}
	if text, err := charset.ToUTF8(data); err == nil {
		data = text
	}
	if !roots.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s holds no certificate in PEM or DER form", path)
	}
	return roots, nil
}

// handshake starts TLS on conn, or closes it. An authority that cannot be read fails only the servers that need it.
func (g *Guard) handshake(ctx context.Context, conn net.Conn, hostPort string, sessions tls.ClientSessionCache) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	host, _, _ := net.SplitHostPort(hostPort) // It has just been dialed.
	roots, missing := g.authorities.addTo(ctx, g.Roots)
	secured := tls.Client(conn, &tls.Config{ServerName: host, RootCAs: roots, ClientSessionCache: sessions})
	err := secured.HandshakeContext(ctx)
	if err == nil {
		return secured, nil
	}
	conn.Close()
	switch _, unknown := errors.AsType[x509.UnknownAuthorityError](err); {
	case unknown && missing != nil:
		err = fmt.Errorf("%w; an authority in %s cannot be read (%s)", err, VariableCASecrets, missing.Error())
	case unknown && g.Platform == Local:
		err = fmt.Errorf("%w; to trust a private authority, set %s or %s", err, VariableCAFile, VariableCASecrets)
	case unknown:
		err = fmt.Errorf("%w; to trust a private authority, set the stack's parameter CaSecrets (%s)", err, VariableCASecrets)
	}
	return nil, err
}
