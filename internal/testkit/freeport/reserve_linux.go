package freeport

import (
	"errors"
	"strconv"
	"syscall"
)

// Reserve returns a port that the system gives to nobody else until it is released. It binds a socket
// that never listens, which only a server that names the port and sets SO_REUSEADDR can bind beside.
func Reserve() (port string, release func(), err error) {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", nil, err
	}
	release = func() { syscall.Close(socket) }
	bindErr := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	shareErr := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	address, nameErr := syscall.Getsockname(socket)
	if err := errors.Join(bindErr, shareErr, nameErr); err != nil {
		release()
		return "", nil, err
	}
	return strconv.Itoa(address.(*syscall.SockaddrInet4).Port), release, nil
}
