// Package document reads YAML and JSON files that people write into Go structs.
//
// It is tolerant of how a file was saved and of how a value is quoted, and strict
// about keys. It reports every mistake with its line and key path. No message
// quotes a value, since any value may be a misplaced secret.
package document

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// Kind is the shape of a Node.
type Kind int

// The shapes.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// String names the shape for a message.
func (k Kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a block of keys"}[k]
}

// Node is a value as it was written. Aliases share one Node, so it is read-only.
// A struct field of type *Node receives the node itself, to be decoded later.
type Node struct {
	Kind Kind
	// Line is 0 for a value that is from no file.
	Line int
	// Text is a scalar's spelling.
	Text string
	// Plain marks a scalar that had no quotes.
	Plain bool
	// Omitted marks a null that was written as nothing at all, as in "key:".
	Omitted bool
	Items   []*Node
	Entries []Entry

	weight int
}

// Entry is one key of a block.
type Entry struct {
	Key   string
	Line  int
	Value *Node
	// Merged marks an entry from a YAML merge key. It yields to earlier entries.
	Merged bool
}

// Get returns the value of key, in any letter case, or nil.
func (n *Node) Get(key string) *Node {
	if n == nil {
		return nil
	}
	i := slices.IndexFunc(n.Entries, func(e Entry) bool { return strings.EqualFold(e.Key, key) })
	if i < 0 {
		return nil
	}
	return n.Entries[i].Value
}

// Blank reports whether n holds no text at any depth.
func (n *Node) Blank() bool {
	return n == nil || strings.TrimSpace(n.Text) == "" &&
		!slices.ContainsFunc(n.Items, func(item *Node) bool { return !item.Blank() }) &&
		!slices.ContainsFunc(n.Entries, func(e Entry) bool { return !e.Value.Blank() })
}

// FitsRepeated reports whether so many copies of n stay within the limit that
// aliases are held to.
func (n *Node) FitsRepeated(times int) bool {
	return n == nil || times == 0 || n.weight <= maxWeight/times
}

// JSON returns n as JSON, in which every scalar keeps its spelling.
func (n *Node) JSON() json.RawMessage {
	switch n.Kind {
	case Scalar:
		if n.Plain && json.Valid([]byte(n.Text)) && n.Text != "null" {
			return json.RawMessage(n.Text)
		}
		return quote(n.Text)
	case List:
		items := make([]json.RawMessage, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.JSON()
		}
		return Array(items)
	case Map:
		var object Object
		seen := map[string]bool{}
		for _, e := range n.Entries {
			if !e.Merged || !seen[e.Key] {
				object.Add(e.Key, e.Value.JSON())
			}
			seen[e.Key] = true
		}
		return object.JSON()
	default:
		return json.RawMessage("null")
	}
}

// Unplaced returns a copy of n that belongs to no line.
func (n *Node) Unplaced() *Node {
	c := &Node{Kind: n.Kind, Text: n.Text, Plain: n.Plain}
	for _, item := range n.Items {
		c.Items = append(c.Items, item.Unplaced())
	}
	for _, e := range n.Entries {
		c.Entries = append(c.Entries, Entry{Key: e.Key, Value: e.Value.Unplaced(), Merged: e.Merged})
	}
	return c
}

// Object builds a JSON object whose keys keep their order.
type Object struct{ members []byte }

// Add appends a member.
func (o *Object) Add(key string, value json.RawMessage) {
	if len(o.members) > 0 {
		o.members = append(o.members, ',')
	}
	o.members = append(append(append(o.members, quote(key)...), ':'), value...)
}

// JSON returns the object.
func (o *Object) JSON() json.RawMessage { return slices.Concat([]byte("{"), o.members, []byte("}")) }

// Array returns items as a JSON array.
func Array(items []json.RawMessage) json.RawMessage {
	out := []byte("[")
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, ']')
}

func quote(text string) json.RawMessage {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	_ = e.Encode(text) // A string always encodes.
	return bytes.TrimSpace(b.Bytes())
}
