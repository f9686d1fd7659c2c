// Package cache makes prompts reusable by the engines' prefix caches, and keeps
// track of which replica holds what.
//
// An engine reuses work only for a prefix that is equal token for token, so one
// changed byte loses everything after it. A Standardizer removes differences
// that mean nothing to the model, and moves the lines that an operator has named
// or a Learner has found. A Fingerprint names each prefix of a prompt, an Index
// remembers the prefixes sent to one replica, and a Diagnoser says why a prompt
// missed.
//
// Nothing here tokenises. Prefixes are compared as bytes and their tokens are
// estimated, which is enough to choose a replica; what is billed is the
// engine's own count.
package cache
