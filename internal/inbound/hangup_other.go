//go:build !linux

package inbound

import "net"

// HangupWatcher exists only on Linux. Elsewhere each connection watches for itself.
type HangupWatcher struct{}

// NewHangupWatcher returns nil.
func NewHangupWatcher(func(task string, work func())) *HangupWatcher { return nil }

func (*HangupWatcher) watch(net.Conn, func()) (forget func()) { return nil }

// Close does nothing.
func (*HangupWatcher) Close() {}
