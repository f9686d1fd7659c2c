// Package freeport finds loopback ports for servers that must be told theirs.
package freeport
