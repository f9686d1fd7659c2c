package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/sluice-gateway/sluice/internal/finops/report"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// List is a reply that holds a whole list, with no paging.
type List[T any] struct {
	Data []T `json:"data"`
}

func writeJSON(w http.ResponseWriter, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(text, '\n')) // a caller that has left needs no error
	return nil
}

func writeError(w http.ResponseWriter, cause error) {
	err, ok := errors.AsType[*wire.Error](cause)
	if _, isBadRequest := errors.AsType[*report.RequestError](cause); isBadRequest || errors.Is(cause, sqldb.ErrBadCursor) {
		err = badRequest("", "%v", cause)
	} else if !ok {
		err = wire.Errorf(http.StatusInternalServerError, wire.CodeInternal, "%v", cause)
	}
	if err.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(err.Status)
	fmt.Fprintf(w, "%s\n", err.JSON())
}

func badRequest(param, format string, args ...any) *wire.Error {
	return wire.BadRequest(wire.CodeInvalidRequest, param, format, args...)
}

var contentTypes = map[string]string{
	"json": "application/json", "csv": "text/csv; charset=utf-8", "table": "text/plain; charset=utf-8", "html": "text/html; charset=utf-8",
}
