package config

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// value is one setting in the file, which may have been left out. Each method that takes a destination stores the
// value there. If the value is absent, or is wrong and has been reported, it
// leaves the destination's default alone, and its result, if any, is false.
type value struct {
	r      *reader
	node   *node // nil when left out
	line   int
	path   string // such as models.big.backends[0].url
	secret bool   // nothing in or under it may be quoted
}

func (v value) given() bool    { return v.node != nil }
func (v value) is(k kind) bool { return v.node != nil && v.node.kind == k }

// empty reports whether v is given but holds nothing.
func (v value) empty() bool {
	return v.is(null) || (v.is(list) || v.is(mapping)) && len(v.node.items)+len(v.node.pairs) == 0
}

func (v value) hidden() value {
	v.secret = true
	return v
}

// errorf reports a problem in a sentence whose subject is v.
func (v value) errorf(format string, args ...any) {
	v.r.errorf(v.line, "%s %s", v.subject(), fmt.Sprintf(format, args...))
}

func (v value) warnf(format string, args ...any) {
	v.r.warnf(v.line, "%s %s", v.subject(), fmt.Sprintf(format, args...))
}

func (v value) subject() string {
	if v.path == "" {
		return "the file"
	}
	return v.path
}

// convert reads a scalar through parse, whose errors continue a sentence about
// the value and must not quote it.
func convert[T any](v value, dst *T, parse func(string) (T, error)) bool {
	if !v.given() || v.is(broken) {
		return false
	}
	if v.is(list) || v.is(mapping) {
		v.errorf("is a list or a mapping; write a single value, in quotes if it has brackets or colons")
		return false
	}
	text, errs := expand(v.node.text)
	for _, err := range errs {
		v.errorf("%v", err)
	}
	text = strings.TrimSpace(text)
	switch {
	case len(errs) > 0:
		return false
	case text == "" && strings.Contains(v.node.text, "${"):
		v.errorf("is empty; give %s a value in the gateway's environment", strings.TrimSpace(v.node.text))
		return false
	case text == "" || v.is(null):
		v.errorf("is empty; give it a value or remove it")
		return false
	}
	parsed, err := parse(text)
	if err != nil {
		v.errorf("%v", err)
		return false
	}
	*dst = parsed
	return true
}

// name reads text that may end up in an HTTP header or a log line.
func (v value) name(dst *string) bool {
	return convert(v, dst, func(s string) (string, error) { return s, checkName(s) })
}

func checkName(s string) error {
	if strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return errors.New("has a control or invisible character; retype it, since names go into HTTP headers")
	}
	return nil
}

func (v value) boolean(dst *bool) bool { return convert(v, dst, parseBool) }

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("is neither true nor false; write one of those")
}

func (v value) integer(dst *int, least int) bool {
	return convert(v, dst, func(s string) (int, error) {
		n, err := strconv.Atoi(strings.ReplaceAll(s, "_", ""))
		if err != nil {
			return 0, errors.New("is not a whole number; write digits only")
		}
		if n < least {
			return 0, fmt.Errorf("is too small; write %d or more", least)
		}
		return n, nil
	})
}

func (v value) duration(dst *time.Duration) { convert(v, dst, parseDuration) }

// timeout reads a duration for which zero would mean failing at once.
func (v value) timeout(dst *time.Duration) {
	convert(v, dst, func(s string) (time.Duration, error) {
		d, err := parseDuration(s)
		if err == nil && d == 0 {
			err = errors.New("is zero, which would fail every request; write a long time instead, such as 24h")
		}
		return d, err
	})
}

func (v value) size(dst *int) { convert(v, dst, parseSize) }

// choose reads one of a few words, in any case.
func choose[T ~string](v value, dst *T, choices ...T) bool {
	return convert(v, dst, func(s string) (T, error) {
		words := make([]string, len(choices))
		for i, c := range choices {
			words[i] = string(c)
			if strings.EqualFold(s, words[i]) {
				return c, nil
			}
		}
		return "", fmt.Errorf("is not a known choice; use %s", oneOf(words))
	})
}

// filePath reads a path, which is relative to the configuration's folder.
func (v value) filePath(dst *string) bool {
	return convert(v, dst, func(s string) (string, error) {
		if strings.Contains(s, "\n") || strings.Contains(s, "-----BEGIN") {
			return "", errors.New("holds a file's contents; save them in a file and give its path")
		}
		if rest, ok := strings.CutPrefix(s, "~/"); ok {
			home, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("starts with ~, but %w; write the full path", err)
			}
			return filepath.Join(home, rest), nil
		}
		return v.r.resolve(s), nil
	})
}

func (r *reader) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(r.file), path)
}

// fileText reads the file that v names, and notes it as one to watch.
func (v value) fileText(dst *string) bool {
	var path string
	if !v.filePath(&path) {
		return false
	}
	data, err := os.ReadFile(path)
	if err != nil {
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err
		}
		file := fmt.Sprintf("%q", v.node.text)
		if v.secret {
			file = "a file"
		}
		v.errorf("names %s, which cannot be read (%v); check the path, which is relative to this file's folder", file, err)
		return false
	}
	if !slices.Contains(v.r.files, path) {
		v.r.files = append(v.r.files, path)
	}
	*dst = DecodeText(data)
	return true
}

// prose reads text of any length and any number of lines.
func (v value) prose(dst *string) bool {
	return convert(v, dst, func(s string) (string, error) { return s, nil })
}

func (v value) certPool(dst **x509.CertPool) bool {
	var pem string
	if !v.fileText(&pem) {
		return false
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(pem)) {
		v.errorf("holds no certificate; give a PEM file of the authorities to trust")
		return false
	}
	*dst = pool
	return true
}
