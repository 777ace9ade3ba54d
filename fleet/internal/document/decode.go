package document

import (
	"reflect"
	"slices"
	"strings"
)

// Decoder decodes one document, and collects its problems.
type Decoder struct {
	// Hints explain, by lower-case key, unknown keys that deserve more than a guess.
	Hints map[string]string
	// Homes say, by lower-case key, where a key of another block belongs.
	Homes map[string]string

	lines  map[string]int
	failed map[string]bool
	// meant holds the paths that a misspelt key was probably meant for.
	meant    map[string]bool
	rejected map[place]bool
	problems []Problem
	warnings []Problem
}

// NewDecoder returns a Decoder with no problems.
func NewDecoder() *Decoder {
	return &Decoder{lines: map[string]int{}, failed: map[string]bool{}, meant: map[string]bool{}, rejected: map[place]bool{}}
}

// Target is a struct to decode into or encode from, whose json tags name the keys.
type Target struct {
	// Struct points to the struct.
	Struct any
	// Blocks are further keys, known only at run time.
	Blocks []Block
}

// Block is a key and a pointer to its value.
type Block struct {
	Key   string
	Value any
}

type field struct {
	key   string
	value reflect.Value
}

func (t Target) fields() []field {
	fields := fieldsOf(reflect.ValueOf(t.Struct).Elem())
	for _, b := range t.Blocks {
		fields = append(fields, field{b.Key, reflect.ValueOf(b.Value).Elem()})
	}
	return fields
}

// Keys returns the keys of t.
func (t Target) Keys() []string { return keysOf(t.fields()) }

func keysOf(fields []field) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	return keys
}

func fieldsOf(v reflect.Value) []field {
	var fields []field
	for i := range v.NumField() {
		f := v.Type().Field(i)
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && key == "" && f.Type.Kind() == reflect.Struct:
			fields = append(fields, fieldsOf(v.Field(i))...)
		case !f.IsExported() || key == "-":
		case key == "":
			fields = append(fields, field{f.Name, v.Field(i)})
		default:
			fields = append(fields, field{key, v.Field(i)})
		}
	}
	return fields
}

func find(fields []field, key string) (field, bool) {
	i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.key, key) })
	if i < 0 {
		return field{}, false
	}
	return fields[i], true
}

// Decode lays n over t: blocks and maps are merged key by key, lists and single
// values are replaced, and null changes nothing. Path names n in problems.
func (d *Decoder) Decode(n *Node, path string, t Target) {
	if n == nil || n.Kind == Null {
		return
	}
	d.lines[path] = n.Line
	if d.expect(n, path, Map, reflect.TypeOf(t.Struct)) {
		d.object(n, path, t.fields())
	}
}

func (d *Decoder) value(n *Node, line int, path string, v reflect.Value) {
	if n.Kind == Null && !isDuration(v.Type()) {
		return
	}
	d.lines[path] = line
	switch {
	case v.Type() == reflect.TypeFor[*Node]():
		v.Set(reflect.ValueOf(n))
	case v.Kind() == reflect.Pointer:
		d.value(n, line, path, deref(v))
	case isScalar(v.Type()):
		if n.Kind == Null || d.expect(n, path, Scalar, v.Type()) {
			if want := setScalar(n, v); want != "" {
				d.reject(n, n.Line, path, "must be %s", want)
			}
		}
	case v.Kind() == reflect.Struct:
		if d.expect(n, path, Map, v.Type()) {
			d.object(n, path, fieldsOf(v))
		}
	case v.Kind() == reflect.Map:
		if d.expect(n, path, Map, v.Type()) {
			for _, e := range d.Entries(n, path) {
				d.mapEntry(e, path, v)
			}
		}
	case d.expect(n, path, List, v.Type()):
		v.Set(reflect.MakeSlice(v.Type(), len(n.Items), len(n.Items)))
		for i, item := range n.Items {
			d.value(item, item.Line, Index(path, i), v.Index(i))
		}
	}
}

// deref follows a pointer, which it fills first if it is nil.
func deref(v reflect.Value) reflect.Value {
	if v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return v.Elem()
}

func (d *Decoder) object(n *Node, path string, fields []field) {
	first := map[string]int{}
	for _, e := range n.Entries {
		f, known := find(fields, e.Key)
		if !known {
			d.unknown(e, path, fields)
			continue
		}
		if d.isFirst(first, f.key, e, Join(path, f.key)) {
			d.value(e.Value, e.Line, Join(path, f.key), f.value)
		}
	}
}

// Entries returns the entries of a block whose keys are the user's own. Such keys
// differ when their letter case does, as tags and environment variables do.
func (d *Decoder) Entries(n *Node, path string) []Entry {
	var entries []Entry
	first := map[string]int{}
	for _, e := range n.Entries {
		if d.isFirst(first, e.Key, e, Join(path, printable(e.Key))) {
			entries = append(entries, e)
		}
	}
	return entries
}

func (d *Decoder) isFirst(first map[string]int, key string, e Entry, path string) bool {
	line, repeated := first[key]
	if !repeated {
		first[key] = e.Line
	} else if !e.Merged {
		d.reject(e.Value, e.Line, path, "repeated key, first set on line %d: remove one of them", line)
	}
	return !repeated
}

func (d *Decoder) mapEntry(e Entry, path string, m reflect.Value) {
	if m.IsNil() {
		m.Set(reflect.MakeMap(m.Type()))
	}
	item := reflect.New(m.Type().Elem()).Elem()
	d.value(e.Value, e.Line, Join(path, printable(e.Key)), item)
	m.SetMapIndex(reflect.ValueOf(e.Key).Convert(m.Type().Key()), item)
}
