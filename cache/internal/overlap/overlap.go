// Package overlap measures how much two texts have in common, in bytes.
package overlap

// Prefix returns the length of the longest start that both texts have.
func Prefix[T string | []byte](a, b T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// Ends returns how much two texts share at their starts and their ends together. No byte counts twice.
func Ends(a, b []byte) int {
	start, end := Prefix(a, b), 0
	for start+end < min(len(a), len(b)) && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return start + end
}
