package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// cause marks the errors that TensorRT-LLM reports in a form of their own.
type cause int

const (
	causeSchema cause = iota + 1
	causeContextLength
)

// apiError is a failure that the client is told of.
type apiError struct {
	status  int
	message string
	cause   cause
}

func (e *apiError) Error() string { return e.message }

func errorf(status int, format string, args ...any) *apiError {
	return &apiError{status: status, message: fmt.Sprintf(format, args...)}
}

func invalidf(format string, args ...any) *apiError {
	return errorf(http.StatusBadRequest, format, args...)
}

func schemaErrorf(format string, args ...any) *apiError {
	err := invalidf(format, args...)
	err.cause = causeSchema
	return err
}

func asAPIError(err error) *apiError {
	if known, ok := errors.AsType[*apiError](err); ok {
		return known
	}
	return errorf(http.StatusInternalServerError, "%v", err)
}

// errorDetail is an error in OpenAI's form, except that the engines mostly give
// the HTTP status as its code.
type errorDetail[Code int | string] struct {
	Object  string `json:"object,omitempty"`
	Message string `json:"message"`
	Type    string `json:"type"`
	Param   null   `json:"param"`
	Code    Code   `json:"code"`
}

type nestedError struct {
	Error errorDetail[int] `json:"error"`
}

type bareError struct {
	Error string `json:"error"`
}

type messagesError struct {
	Type  string `json:"type"`
	Error struct {
		Type    string `json:"type"`
		Message string `json:"message"`
	} `json:"error"`
}

// errorBody returns an error in the form that the engine uses on the request's route.
func errorBody(cfg Config, r *http.Request, err *apiError) any {
	switch {
	case strings.HasPrefix(r.URL.Path, "/v1/messages"):
		return err.forMessages()
	case !cfg.TensorRT:
		return err.nested()
	case err.cause == causeSchema:
		return bareError{err.message}
	case err.cause == causeContextLength:
		return errorDetail[string]{Object: "error", Message: err.message, Type: err.kind(), Code: "context_length_exceeded"}
	default:
		return errorDetail[int]{Object: "error", Message: err.message, Type: err.kind(), Code: err.status}
	}
}

func (e *apiError) nested() nestedError {
	return nestedError{errorDetail[int]{Message: e.message, Type: e.kind(), Code: e.status}}
}

func (e *apiError) forMessages() messagesError {
	body := messagesError{Type: "error"}
	body.Error.Type, body.Error.Message = e.kind(), e.message
	return body
}

// kind names the error after its status, as in BadRequestError.
func (e *apiError) kind() string {
	name := strings.ReplaceAll(cmp.Or(http.StatusText(e.status), "Unknown"), " ", "")
	return strings.TrimSuffix(name, "Error") + "Error"
}

func notFound(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(w, http.StatusNotFound, struct {
		Detail string `json:"detail"`
	}{"Not Found"})
	return nil
}
