package config

import (
	"errors"
	"log/slog"
	"math"
	"strings"
	"time"

	"net/url"

	"github.com/sluice-gateway/sluice/internal/process/memcap"
)

func readStorage(top *section, o Overrides) (dataDir string, zone *time.Location) {
	dataDir, zone = top.r.resolve(defaultDataDir), time.UTC
	if v := top.key("data_dir"); o.DataDir == "" {
		v.filePath(&dataDir)
	} else {
		dataDir = o.DataDir
	}
	convert(top.key("timezone"), &zone, parseZone)
	return dataDir, zone
}

func parseZone(s string) (*time.Location, error) {
	if strings.EqualFold(s, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(s)
	if err != nil {
		return nil, errors.New("is not a known time zone; use an IANA name such as UTC, Europe/London or Asia/Tokyo")
	}
	return zone, nil
}

func readLog(s *section, l *Log) {
	levels := map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
	}
	var level, format string
	if choose(s.key("level"), &level, "debug", "info", "warn", "error") {
		l.Level = levels[level]
	}
	choose(s.key("format"), &format, "text", "json")
	l.JSON = format == "json"
}

func readTimeouts(s *section, t *Timeouts) {
	s.key("connect").timeout(&t.Connect)
	s.key("first_token").timeout(&t.FirstToken)
	s.key("idle").timeout(&t.Idle)
	s.key("unstreamed").timeout(&t.Unstreamed)
	s.key("lame_duck").duration(&t.LameDuck)
	s.key("drain").duration(&t.Drain)
}

func readLimits(s *section, l *Limits) {
	*l = l.fittedTo(memcap.Bytes())
	s.key("body").size(&l.Body)
	s.key("queue").integer(&l.Queue, 1)
	s.key("queue_bytes").size(&l.QueueBytes)
	l.BodyMemory = max(l.BodyMemory, 4*min(max(l.Body, l.QueueBytes), math.MaxInt/4))
	s.key("body_memory").size(&l.BodyMemory)
	if l.BodyMemory/4 < l.Body {
		s.warnf("lets in a body larger than a quarter of body_memory, which may never find room; raise body_memory or lower body")
	} else if l.BodyMemory < l.QueueBytes {
		s.warnf("has a body_memory below queue_bytes, so a full queue would leave none for other requests; raise body_memory or lower queue_bytes")
	}
	if l.Body > l.QueueBytes {
		s.warnf("lets in a body larger than queue_bytes, which could never wait; raise queue_bytes")
	}
}

// fittedTo lowers the default limits to fit a cap on the process's memory. Freed
// bodies wait for the collector, so those in use may take only a third of it.
func (l Limits) fittedTo(memory int) Limits {
	l.BodyMemory = min(l.BodyMemory, memory/3)
	l.QueueBytes = min(l.QueueBytes, max(l.BodyMemory/4, l.Body))
	return l
}

func readLedger(v value) (address string) {
	convert(v.hidden(), &address, parseLedgerURL)
	return address
}

func parseLedgerURL(s string) (string, error) {
	if u, err := url.Parse(s); err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" {
		return "", errors.New("is not a PostgreSQL URL; write it like postgres://user:password@db:5432/sluice, with any @ / ? # or % in the password percent-encoded")
	}
	return s, nil
}

// checkStores warns when gateways share Redis but not a ledger.
func checkStores(top *section, c *Config) {
	if c.Redis != nil && c.Ledger == "" {
		top.key("redis").warnf("is set without a ledger, so each gateway's reports and stored keys are its own, and it learns of the others' keys only through Redis; add ledger: postgres://…")
	}
}
