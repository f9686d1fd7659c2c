package gateway

// WithoutHangupWatcher has the gateways that start makes watch their clients as
// they do where there is no epoll. No other test may be running.
func WithoutHangupWatcher(start func()) {
	defer func() { watchHangups = newHangupWatcher }()
	watchHangups = func() *hangupWatcher { return nil }
	start()
}
