package gateway

import (
	"github.com/sluice-gateway/sluice/internal/inbound"
)

// WithoutHangupWatcher has the gateways that start makes watch their clients as
// they do where there is no epoll. No other test may be running.
func WithoutHangupWatcher(start func()) {
	defer func() { watchHangups = inbound.NewHangupWatcher }()
	watchHangups = func(func(string, func())) *inbound.HangupWatcher { return nil }
	start()
}
