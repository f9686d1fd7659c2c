package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const progressLineEvery = 5 * time.Second

// progress counts the bytes written to it: as a bar on a terminal, and
// elsewhere as a line now and then. A total of 0 means that it is not known.
func (env environment) progress(doing string, total int64) io.WriteCloser {
	if !isTerminal(env.log) {
		return &progressLines{log: env.log, doing: doing, total: total, shown: time.Now()}
	}
	return progressBar{progressbar.NewOptions64(cmp.Or(total, -1),
		progressbar.OptionSetWriter(env.log), progressbar.OptionSetDescription(doing), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0))}
}

type progressBar struct{ bar *progressbar.ProgressBar }

func (p progressBar) Write(b []byte) (int, error) {
	_ = p.bar.Add(len(b)) // a bar that can't be drawn, or a file that has grown, is no reason to stop
	return len(b), nil
}

func (p progressBar) Close() error { return p.bar.Clear() }

type progressLines struct {
	log         io.Writer
	doing       string
	done, total int64
	shown       time.Time
}

func (p *progressLines) Write(b []byte) (int, error) {
	p.done += int64(len(b))
	if time.Since(p.shown) >= progressLineEvery {
		p.shown = time.Now()
		line := p.doing + ": " + humanize.Bytes(uint64(p.done))
		if p.total > 0 {
			line += " of " + humanize.Bytes(uint64(p.total))
		}
		fmt.Fprintln(p.log, line)
	}
	return len(b), nil
}

func (*progressLines) Close() error { return nil }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
