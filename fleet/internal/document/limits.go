package document

import (
	"bytes"
	"fmt"
)

// The limits keep a wrong file from exhausting the memory of a manager that reloads it.
const (
	// maxSize is the largest file that is read.
	maxSize = 4 << 20
	// maxValues bounds the keys and values as they are written. The YAML parser holds
	// them all, at some 200 bytes each, before any can be refused.
	maxValues = 250_000
	// maxWeight bounds a document once its aliases are expanded. A node weighs its
	// text and nodeWeight.
	maxWeight  = 8 * maxSize
	nodeWeight = 64
	maxDepth   = 64
)

var tooDeep = fmt.Sprintf("nested more than %d levels deep", maxDepth)

// CountValues estimates, from punctuation alone, how many keys and values YAML or JSON
// text holds. Punctuation within a value counts too, and so does each run of comments.
func CountValues(text []byte) (n int) {
	// counted is set while a comma or a brace has paid for the key that may follow it.
	counted, commentAt := false, -1
	for line := range bytes.Lines(text) {
		rest, lastCommentAt := bytes.TrimLeft(line, " \t"), commentAt
		if commentAt = -1; bytes.HasPrefix(rest, []byte("#")) {
			if commentAt = len(line) - len(rest); commentAt != lastCommentAt {
				n += 2
			}
			// The line may be the end of a quoted value, or hold YAML's other line breaks.
			end := bytes.IndexAny(rest, "\"'\u0085\u2028\u2029")
			if end < 0 {
				continue
			}
			rest = rest[end:]
		}
		for i, c := range rest {
			alone := i+1 == len(rest) || rest[i+1] <= ' ' || rest[i+1] > '~'
			switch {
			case c == ',' || c == '{' || c == '?' && alone:
				n, counted = n+2, true
			case c == '[' || c == '-' && alone:
				n, counted = n+1, false
			case c == ':' && alone && counted:
				counted = false
			case c == ':' && alone:
				n += 2
			}
		}
	}
	return n
}
