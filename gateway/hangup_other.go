//go:build !linux

package gateway

import "net"

// hangupWatcher exists only on Linux. Elsewhere each connection watches for itself.
type hangupWatcher struct{}

func newHangupWatcher(supervisor) *hangupWatcher { return nil }

func (*hangupWatcher) watch(net.Conn, func()) (forget func()) { return nil }

func (*hangupWatcher) close() {}
