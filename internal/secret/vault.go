package secret

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aws/smithy-go"

	"mcpgate/internal/config"
)

// Errors that callers act on. Any other error means that the vault is unavailable.
var (
	ErrNotFound = errors.New("not set")
	ErrInvalid  = errors.New("invalid secret")
	ErrRefused  = errors.New("not allowed")
)

// ErrUnavailable matches the error of a Resolver or a Box whose vault did not answer.
var ErrUnavailable = errors.New("the vault is unavailable")

type unavailableError struct{ error }

func (e unavailableError) Unwrap() error      { return e.error }
func (unavailableError) Is(target error) bool { return target == ErrUnavailable }

// Lasting reports whether err is an answer that only a change of the configuration or of a permission would alter.
func Lasting(err error) bool {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return strings.HasPrefix(answer.ErrorCode(), "AccessDenied") || strings.HasPrefix(answer.ErrorCode(), "Validation")
	}
	return errors.Is(err, ErrNotFound) || errors.Is(err, ErrInvalid) || errors.Is(err, ErrRefused) || errors.Is(err, ErrDecrypt)
}

// MaxValue is SSM's limit. It holds locally too, so that what works on a laptop works on AWS.
const MaxValue = 4096

// A Vault holds the values behind ${secret:NAME}.
type Vault interface {
	// Get returns the value, or ErrNotFound.
	Get(ctx context.Context, name string) (string, error)
	// Set stores or replaces the value. A bad name or value gives ErrInvalid.
	Set(ctx context.Context, name, value string) error
	// Delete removes the secret, or returns ErrNotFound.
	Delete(ctx context.Context, name string) error
	// List describes every secret, in order of name.
	List(ctx context.Context) ([]Info, error)
}

// Info describes a secret without its value.
type Info struct {
	Name    string    `json:"name"`
	Updated time.Time `json:"updated"`
}

// CheckName returns ErrInvalid unless a secret can have that name.
func CheckName(name string) error {
	if err := (config.Reference{Kind: config.ReferenceSecret, Name: name}).Check(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

func checkEntry(name, value string) error {
	switch {
	case trim(value) == "":
		return fmt.Errorf("%w: the value is empty", ErrInvalid)
	case len(value) > MaxValue:
		return fmt.Errorf("%w: the value has %d bytes and the limit is %d; keep a larger one in Secrets Manager and refer to it as ${secretsmanager:ID}",
			ErrInvalid, len(value), MaxValue)
	case !utf8.ValidString(value) || strings.Contains(value, "\x00"):
		return fmt.Errorf("%w: the value is not UTF-8 text; save it as UTF-8, or encode it as base64", ErrInvalid)
	}
	return CheckName(name)
}

// trim drops what echo and editors leave around a value.
func trim(value string) string {
	return strings.Trim(strings.TrimPrefix(value, "\uFEFF"), " \t\r\n")
}

func notFound(name string) error { return fmt.Errorf("secret %q is %w", name, ErrNotFound) }
