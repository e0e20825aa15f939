package oauth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const assertionLife = 2 * time.Minute

// ErrKey means that a client's private key cannot be used.
var ErrKey = errors.New("auth.private_key is not an unencrypted RSA, ECDSA or Ed25519 private key in PEM form")

// assertion returns a JWT that proves the client to audience (RFC 7523).
func (c Client) assertion(audience string, now time.Time) (string, error) {
	key, err := signingKey(c.PrivateKey)
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(key, (&jose.SignerOptions{}).WithType("JWT"))
	if err != nil {
		return "", ErrKey
	}
	return jwt.Signed(signer).Claims(jwt.Claims{
		Issuer:   c.ID,
		Subject:  c.ID,
		Audience: jwt.Audience{audience},
		ID:       rand.Text(),
		IssuedAt: jwt.NewNumericDate(now),
		Expiry:   jwt.NewNumericDate(now.Add(assertionLife)),
	}).Serialize()
}

// signingKey reads the first private key in text, which may also hold parameters or a certificate.
func signingKey(text string) (jose.SigningKey, error) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		switch key := parseKey(block.Bytes).(type) {
		case *rsa.PrivateKey:
			return jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil
		case ed25519.PrivateKey:
			return jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, nil
		case *ecdsa.PrivateKey:
			bySize := map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}
			return jose.SigningKey{Algorithm: bySize[key.Params().BitSize], Key: key}, nil
		}
	}
	return jose.SigningKey{}, ErrKey
}

func parseKey(der []byte) any {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	return nil
}
