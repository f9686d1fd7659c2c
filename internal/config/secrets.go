package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
)

const digestPrefix = "sha256:"

// secretIndex holds where each key and token was given. A secret may be used only once:
// otherwise a cost would have two owners, or a team's key would be an operator's.
type secretIndex map[Digest]value

// add reads a secret and its name, which may be absent.
func (seen secretIndex) add(secret, name value) Key {
	var k Key
	name.name(&k.Name)
	var text string
	if !secret.secretText(&text) {
		return k
	}
	var err error
	if k.Digest, err = digestOf(text); err != nil {
		secret.errorf("%v", err)
		return k
	}
	if first, taken := seen[k.Digest]; taken {
		secret.errorf("is the same secret as %s on line %d; give each its own", first.path, first.line)
		return k
	}
	seen[k.Digest] = secret

	if k.Name == "" {
		k.Name = digestPrefix + hex.EncodeToString(k.Digest[:4])
	} else if sha256.Sum256([]byte(k.Name)) == k.Digest {
		name.errorf("is the secret itself, and names are written to records; choose another name")
	}
	return k
}

// digestOf hashes a secret, unless it is given as its hash.
func digestOf(secret string) (Digest, error) {
	digits, hashed := strings.CutPrefix(strings.ToLower(secret), digestPrefix)
	if !hashed {
		return sha256.Sum256([]byte(secret)), nil
	}
	sum, err := hex.DecodeString(digits)
	switch {
	case err != nil || len(sum) != sha256.Size:
		return Digest{}, errors.New(`is not a SHA-256 digest; follow sha256: with the 64 hex digits from printf %s "$KEY" | sha256sum`)
	case Digest(sum) == sha256.Sum256(nil), Digest(sum) == sha256.Sum256([]byte("\n")):
		return Digest{}, errors.New("is the digest of an empty key; hash the key again, with its variable set")
	}
	return Digest(sum), nil
}

var shellVariable = regexp.MustCompile(`^\$([A-Z_][A-Z0-9_]*|\(\w+\))$`)

// secretText reads a secret that travels in an HTTP header.
func (v value) secretText(dst *string) bool {
	// Taken literally, $KEY would be a secret that anyone could guess.
	if v.is(scalar) && shellVariable.MatchString(v.node.text) {
		v.errorf("looks like a variable, but has no braces; write it as ${NAME}")
		return false
	}
	return convert(v, dst, func(s string) (string, error) {
		if strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return "", errors.New("has a space or a character that is not printable ASCII; give one secret alone, without Bearer")
		}
		return s, nil
	})
}
