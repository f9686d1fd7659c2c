//go:build !linux || !(amd64 || arm64) || nodirect

package direct

import "net"

// Conn returns the connection as it is.
func Conn(c net.Conn) net.Conn { return c }
