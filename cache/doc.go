// Package cache makes prompts reusable by the engines' prefix caches, and keeps
// track of which replica holds what.
//
// An engine reuses work only for a prefix that is equal token for token, so one
// changed byte loses everything after it. The package has four parts:
//
//   - A [Standardizer] removes differences that mean nothing to the model, and moves
//     what a rule or a learned template names. Its edits are deterministic, so a
//     turn is rewritten to the same bytes on every gateway.
//   - A [Learner] finds the lines that keep changing in a team's system prompts, and
//     holds the stored rules for single lines. Nothing it learns crosses teams.
//   - A [Fingerprint] names each prefix of a prompt by a hash.
//   - An [Index] remembers the prefixes that were sent to one replica.
//
// Package learned finds the templates, and package diagnose says why a prompt missed.
//
// Nothing here tokenises. Prefixes are compared as bytes and their tokens are
// estimated, which is enough to choose a replica; what is billed is the
// engine's own count.
package cache
