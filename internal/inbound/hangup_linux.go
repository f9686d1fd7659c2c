package inbound

import (
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// HangupWatcher reports clients that close their connections. One epoll set and
// one goroutine serve them all, so a request pays nothing for being watched.
// It consumes no input, and so works under TLS and with pipelining.
type HangupWatcher struct {
	epoll *os.File
	raw   syscall.RawConn
	done  chan struct{}

	mu       sync.Mutex
	nextID   int32
	onHangup map[int32]func()
}

// NewHangupWatcher returns nil if the system will not give an epoll set.
// Supervise runs its goroutine, and restarts it after a panic.
func NewHangupWatcher(supervise func(task string, work func())) *HangupWatcher {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil
	}
	// Non-blocking, so that Go's own poller does the waiting and no thread is held.
	_ = unix.SetNonblock(fd, true)
	w := &HangupWatcher{epoll: os.NewFile(uintptr(fd), "hangups"), done: make(chan struct{}), onHangup: map[int32]func(){}}
	w.raw, _ = w.epoll.SyscallConn() // fails only for a nil file
	go func() {
		defer close(w.done)
		supervise("hang-up watch", w.run)
	}()
	return w
}

func (w *HangupWatcher) run() {
	events := make([]unix.EpollEvent, 128)
	_ = w.raw.Read(func(fd uintptr) (stop bool) { // returns when the file is closed
		for {
			n, err := unix.EpollWait(int(fd), events, 0)
			if n <= 0 && err != unix.EINTR {
				return false
			}
			for _, event := range events[:max(n, 0)] {
				w.mu.Lock()
				hungUp := w.onHangup[event.Fd]
				w.mu.Unlock()
				if hungUp != nil {
					hungUp()
				}
			}
		}
	})
}

// watch calls hungUp when the socket's peer closes it. It returns the function
// to call when the socket is closed, or nil if it can't watch this one.
func (w *HangupWatcher) watch(socket net.Conn, hungUp func()) (forget func()) {
	withFD, ok := socket.(syscall.Conn)
	if w == nil || !ok {
		return nil
	}
	raw, err := withFD.SyscallConn()
	if err != nil {
		return nil
	}
	// An id stands for the socket, since its descriptor's number will be reused.
	w.mu.Lock()
	for w.onHangup[w.nextID] != nil {
		w.nextID++
	}
	id := w.nextID
	w.nextID++
	w.onHangup[id] = hungUp
	w.mu.Unlock()
	// Closing the socket takes it out of the epoll set, so only the map needs clearing.
	forget = func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.onHangup, id)
	}

	added := false
	_ = w.raw.Control(func(epoll uintptr) {
		_ = raw.Control(func(fd uintptr) {
			event := unix.EpollEvent{Events: unix.EPOLLRDHUP | unix.EPOLLONESHOT, Fd: id}
			added = unix.EpollCtl(int(epoll), unix.EPOLL_CTL_ADD, int(fd), &event) == nil
		})
	})
	if !added {
		forget()
		return nil
	}
	return forget
}

// Close stops the watcher. It may be called on nil.
func (w *HangupWatcher) Close() {
	if w != nil {
		_ = w.epoll.Close()
		<-w.done
	}
}
