// Package dnstest runs a DNS server on a free loopback port, for tests.
package dnstest

import (
	"net"
	"sync"
	"testing"

	"github.com/miekg/dns"
)

// Server answers over UDP and TCP from records that a test sets.
type Server struct {
	Addr string

	mu      sync.Mutex
	records map[string][]dns.RR
	failing bool
	asked   map[uint16]int
}

// Start runs a server with no records until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	stream, packets := listen(t)
	s := &Server{Addr: stream.Addr().String(), records: map[string][]dns.RR{}, asked: map[uint16]int{}}
	for _, server := range []*dns.Server{{Listener: stream}, {PacketConn: packets}} {
		started := make(chan struct{})
		server.Handler, server.NotifyStartedFunc = dns.HandlerFunc(s.answer), func() { close(started) }
		go func() { _ = server.ActivateAndServe() }() // until the shutdown
		<-started
		t.Cleanup(func() { _ = server.Shutdown() })
	}
	return s
}

// listen finds a port that is free for both protocols.
func listen(t testing.TB) (net.Listener, net.PacketConn) {
	for tries := 1; ; tries++ {
		stream, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		packets, err := net.ListenPacket("udp", stream.Addr().String())
		if err == nil {
			return stream, packets
		}
		if stream.Close(); tries == 10 {
			t.Fatal(err)
		}
	}
}

// Set replaces a name's addresses. With none, the name does not exist.
func (s *Server) Set(name string, addresses ...string) {
	var records []dns.RR
	for _, address := range addresses {
		if ip := net.ParseIP(address); ip.To4() != nil {
			records = append(records, &dns.A{Hdr: header(name, dns.TypeA), A: ip})
		} else {
			records = append(records, &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: ip})
		}
	}
	s.replace(name, records)
}

// SetReverse gives an address a PTR record.
func (s *Server) SetReverse(address, name string) {
	reversed, _ := dns.ReverseAddr(address) // a test's own address
	s.replace(reversed, []dns.RR{&dns.PTR{Hdr: header(reversed, dns.TypePTR), Ptr: dns.Fqdn(name)}})
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: dns.Fqdn(name), Rrtype: kind, Class: dns.ClassINET}
}

func (s *Server) replace(name string, records []dns.RR) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[dns.Fqdn(name)] = records
}

// Fail says whether to answer every question with SERVFAIL.
func (s *Server) Fail(failing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failing = failing
}

// ReverseLookups returns how many questions for PTR records there have been.
func (s *Server) ReverseLookups() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked[dns.TypePTR]
}

func (s *Server) answer(w dns.ResponseWriter, query *dns.Msg) {
	s.mu.Lock()
	defer s.mu.Unlock()
	question, reply := query.Question[0], new(dns.Msg).SetReply(query)
	s.asked[question.Qtype]++
	reply.Authoritative, reply.Compress = true, true
	records := s.records[question.Name]
	if s.failing {
		reply.Rcode, records = dns.RcodeServerFailure, nil
	} else if len(records) == 0 {
		reply.Rcode = dns.RcodeNameError
	}
	for _, record := range records {
		if record.Header().Rrtype == question.Qtype {
			reply.Answer = append(reply.Answer, record)
		}
	}
	if w.LocalAddr().Network() == "udp" {
		reply.Truncate(dns.MinMsgSize)
	}
	_ = w.WriteMsg(reply) // the client may have given up
}
