// Package assert holds the checks that all tests share. It imports nothing of the product, so that a test inside any package can use it.
package assert

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// NoError ends the test if there is an error.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// OK is NoError for a call that also returns a value: OK(call())(t).
func OK[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		NoError(t, err)
		return value
	}
}

// Must returns the value, or panics. It is for what only a fault in the test itself can make fail.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Equal fails the test if go-cmp finds a difference. The optional label says what was compared.
func Equal[T any](t testing.TB, got, want T, label ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", strings.Join(label, " "), diff)
	}
}

// Strings ends the test unless got is want, in order.
func Strings(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// Contains fails the test for each part that text lacks.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.2000s", part, text)
		}
	}
}

// NotContains fails the test for each part that text has.
func NotContains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Errorf("%q is in …%.600s", part, text[max(0, at-300):])
		}
	}
}
