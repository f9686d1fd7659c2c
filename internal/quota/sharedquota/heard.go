package sharedquota

// HasHeardACount reports whether Redis has given a count of the ledger that this run did not make itself.
// The team's spending is then known, though the ledger can't be read.
func (a *Account) HasHeardACount() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	heard := a.book.heard["count "+a.book.ledger]
	return heard != "" && heard != a.book.count
}
