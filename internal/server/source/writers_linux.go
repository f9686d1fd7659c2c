package source

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// writers tells which files some process is still writing. The zero value is
// ready, and is not safe for concurrent use.
//
// The kernel refuses a read lease on a file that is open for writing, which is
// an exact answer, but gives leases only to a file's owner. For another user's
// file, inotify tells of a change that no close has followed.
type writers struct {
	inotify  *os.File // nil until a lease has been refused
	paths    map[watched][]string
	unclosed map[string]bool
}

// watched is the target of an inotify watch: either a file itself, or a name in a
// folder. Watching the name covers a file that is replaced by a new one.
type watched struct {
	descriptor int32
	name       string
}

// isWriting reports whether a file is being written. It may miss a write that began before it was first asked.
func (w *writers) isWriting(path string) bool {
	if writing, known := openForWriting(path); known {
		return writing
	}
	return w.changedAndNotClosed(path)
}

func openForWriting(path string) (writing, known bool) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, false
	}
	defer unix.Close(fd) // which gives up the lease
	var system unix.Statfs_t
	if unix.Fstatfs(fd, &system) != nil || isRemote(uint32(system.Type)) {
		return false, false
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		// A child that is forked meanwhile would keep the lease past the close.
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN), err == nil || errors.Is(err, unix.EAGAIN)
}

// isRemote reports whether a file system refuses leases for reasons of its own, as if there were a writer.
func isRemote(magic uint32) bool {
	return magic == unix.NFS_SUPER_MAGIC || magic == unix.CIFS_SUPER_MAGIC || magic == unix.SMB2_SUPER_MAGIC
}

func (w *writers) changedAndNotClosed(path string) bool {
	if w.inotify == nil {
		fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		if err != nil {
			return false
		}
		// As a File, it is closed once it is unreachable.
		w.inotify, w.paths, w.unclosed = os.NewFile(uintptr(fd), "inotify"), map[watched][]string{}, map[string]bool{}
	}
	defer runtime.KeepAlive(w.inotify)
	fd := int(w.inotify.Fd())
	w.readEvents(fd)
	w.watch(fd, path, path, "")
	w.watch(fd, path, filepath.Dir(path), filepath.Base(path))
	return w.unclosed[path]
}

func (w *writers) watch(fd int, path, target, name string) {
	descriptor, err := unix.InotifyAddWatch(fd, target, unix.IN_MODIFY|unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO|unix.IN_DELETE|unix.IN_DELETE_SELF)
	if at := (watched{int32(descriptor), name}); err == nil && !slices.Contains(w.paths[at], path) {
		w.paths[at] = append(w.paths[at], path)
	}
}

func (w *writers) readEvents(fd int) {
	buffer := make([]byte, 16<<10)
	for {
		n, err := unix.Read(fd, buffer)
		if err != nil || n <= 0 {
			return
		}
		for events := buffer[:n]; len(events) > 0; {
			var event unix.InotifyEvent
			_, _ = binary.Decode(events, binary.NativeEndian, &event) // the kernel gives whole events
			name := events[unix.SizeofInotifyEvent:][:event.Len]
			events = events[unix.SizeofInotifyEvent+len(name):]
			w.note(watched{event.Wd, string(bytes.TrimRight(name, "\x00"))}, event.Mask)
		}
	}
}

func (w *writers) note(at watched, mask uint32) {
	if mask&unix.IN_Q_OVERFLOW != 0 {
		clear(w.unclosed) // a close may have been missed, and a file must not be refused for ever
	}
	for _, path := range w.paths[at] {
		w.unclosed[path] = mask&unix.IN_MODIFY != 0
	}
	if mask&unix.IN_IGNORED != 0 {
		delete(w.paths, at)
	}
}
