package document

import (
	"reflect"
	"strings"
)

// Setting is the value that a key path such as "aws.ami" names in a Target.
type Setting struct {
	// Key is the path as the struct spells it.
	Key string

	value reflect.Value
	// entry, if set, is the key of the setting in the map that value holds.
	entry string
	name  string
	// absent pairs each nil pointer on the way with the block that stands in for it.
	absent [][2]reflect.Value
}

// Find resolves a key path, in any letter case. Whatever follows a map is one key
// of it, dots included. It changes nothing in t. A key that names nothing is
// recorded as a problem under path.
func (d *Decoder) Find(t Target, path, key string) (Setting, bool) {
	var s Setting
	fields, rest := t.fields(), key
	for {
		head, tail, more := strings.Cut(rest, ".")
		f, ok := find(fields, head)
		if !ok {
			if strings.Contains(head, "[") {
				d.add(0, Join(path, printable(key)), "an item cannot be set alone: set the whole list")
			} else {
				d.unknown(Entry{Key: head}, Join(path, s.Key), fields)
			}
			return s, false
		}
		s.Key, s.name, s.value, rest = Join(s.Key, f.key), f.key, f.value, tail
		if !more {
			return s, true
		}
		if s.value.Kind() == reflect.Pointer {
			if s.value.IsNil() {
				block := reflect.New(s.value.Type().Elem())
				s.absent, s.value = append(s.absent, [2]reflect.Value{s.value, block}), block
			}
			s.value = s.value.Elem()
		}
		switch {
		case s.value.Kind() == reflect.Map && rest != "":
			s.Key, s.entry = Join(s.Key, rest), rest
			return s, true
		case s.value.Kind() != reflect.Struct:
			d.add(0, Join(path, s.Key), "has no keys inside it: set the whole value")
			return s, false
		}
		fields = fieldsOf(s.value)
	}
}

// Set decodes n into the setting, whose block is at path. Null removes the value.
func (d *Decoder) Set(s Setting, path string, n *Node) {
	path = Join(path, s.Key)
	if n.Kind != Null {
		for _, pair := range s.absent {
			pair[0].Set(pair[1])
		}
	}
	switch {
	case s.entry != "" && n.Kind == Null:
		s.value.SetMapIndex(s.mapKey(), reflect.Value{})
	case s.entry != "":
		d.mapEntry(Entry{Key: s.entry, Value: n}, strings.TrimSuffix(path, "."+s.entry), s.value)
	case n.Kind == Null:
		s.value.SetZero()
	default:
		d.value(n, n.Line, path, s.value)
	}
}

func (s Setting) mapKey() reflect.Value {
	return reflect.ValueOf(s.entry).Convert(s.value.Type().Key())
}
