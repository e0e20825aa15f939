package api

import (
	"errors"
	"net/http"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
)

// failure is the body of every reply that is not a 200.
type failure struct {
	Error *admin.Error `json:"error"`
}

var statuses = []struct {
	code   admin.Code
	status int
}{
	{admin.ErrInvalid, http.StatusBadRequest},
	{admin.ErrUnauthenticated, http.StatusUnauthorized},
	{admin.ErrForbidden, http.StatusForbidden},
	{admin.ErrNotFound, http.StatusNotFound},
	{admin.ErrConflict, http.StatusConflict},
	{admin.ErrEdited, http.StatusConflict},
	{admin.ErrUnconfirmed, http.StatusConflict},
	{admin.ErrVersion, http.StatusPreconditionFailed},
	{admin.ErrTooLarge, http.StatusRequestEntityTooLarge},
	{admin.ErrUpstream, http.StatusBadGateway},
	{admin.ErrUnaudited, http.StatusServiceUnavailable},
	{admin.ErrUnavailable, http.StatusServiceUnavailable},
}

// StatusOf returns the HTTP status for the error of an operation.
func StatusOf(err error) int {
	for _, s := range statuses {
		if errors.Is(err, s.code) {
			return s.status
		}
	}
	return http.StatusInternalServerError
}

// bodyError says where a body is wrong. The decoder's own text quotes values, and one may be a secret.
func bodyError(err error) error {
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		if errors.Is(err, json.ErrUnknownName) {
			return admin.Errorf(admin.ErrInvalid, "the body has the unknown member %.128q; see %s", e.JSONPointer, DocumentPath)
		}
		if e.GoType == reflect.TypeFor[config.Duration]() {
			return admin.Errorf(admin.ErrInvalid, `the body must have a duration like "90m" or "7d" at %.128q`, e.JSONPointer)
		}
		return admin.Errorf(admin.ErrInvalid, "the body has the wrong kind of value at %.128q; see %s", e.JSONPointer, DocumentPath)
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return admin.Errorf(admin.ErrInvalid, "the body has the member %.128q twice", e.JSONPointer)
		}
		return admin.Errorf(admin.ErrInvalid, "the body is not valid JSON in UTF-8, from byte %d on", e.ByteOffset)
	}
	return admin.Errorf(admin.ErrInvalid, "the body is not valid JSON")
}
