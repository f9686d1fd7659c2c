package proctest

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"
)

// WantReserved checks that a loopback address refuses connections, and that no other socket can take it.
func WantReserved(t testing.TB, hostPort string) {
	t.Helper()
	address := netip.MustParseAddrPort(hostPort)
	if _, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(address)); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a connection got %v", err)
	}
	stranger, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(stranger)
	if err := syscall.Bind(stranger, &syscall.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("another socket's bind got %v", err)
	}
}
