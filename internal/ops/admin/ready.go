package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sluice-gateway/sluice/internal/ops/status"
)

// Ready returns an error unless the gateway should be sent requests. It needs no token.
func (c *Client) Ready(ctx context.Context) error {
	response, err := c.roundTrip(ctx, http.MethodGet, "/readyz", nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	const longest = 64
	text, _ := io.ReadAll(io.LimitReader(response.Body, longest)) // a part of it is no state
	switch state := status.State(strings.TrimSpace(string(text))); state {
	case status.Ready:
		return nil
	case status.Starting, status.Draining:
		return fmt.Errorf("the gateway is %s", state)
	}
	return errors.New(c.base + " does not answer as a Sluice admin port does; check --admin")
}
