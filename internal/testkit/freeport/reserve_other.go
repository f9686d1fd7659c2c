//go:build !linux

package freeport

import (
	"net"
	"strconv"
)

// Reserve returns a port that was free a moment ago. Only Linux can keep it for a server.
func Reserve() (port string, release func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), func() {}, listener.Close()
}
