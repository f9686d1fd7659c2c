// Package policy decides who may run, when, and on what.
//
// An Account holds a team to its limits and its budget. A Keyring has the keys
// that were made or revoked at run time.
//
// A Directory turns a key into a team. A Queue orders the requests that wait
// for a pool; they wait in the gateway because an engine's own queue can't be
// reordered or refused. A Switchboard holds the operators' orders to degrade.
//
// The package takes the time as an argument and starts no goroutines.
package policy
