// Package direct reads and writes TCP sockets without telling Go's scheduler.
//
// The calls never block, since the sockets don't. But the scheduler treats every
// system call as one that might, and so the first after an idle moment wakes its
// monitor thread. A stream has an idle moment before each token.
//
// The build tag nodirect turns the package off, to measure what it saves.
package direct
