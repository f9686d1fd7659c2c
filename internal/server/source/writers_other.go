//go:build !linux

package source

// writers can't tell on this system whether a file is being written.
type writers struct{}

func (*writers) isWriting(string) bool { return false }
