package gcesim

import (
	"encoding/json"
	"strings"
)

// mask is a parsed "fields" parameter, such as "kind,items/*(a,b/c)". An empty
// mask keeps everything.
type mask map[string]mask

// parse reads a list of selections, and returns what follows its ")".
func (m mask) parse(text string) string {
	for text != "" {
		end := strings.IndexAny(text, ",()")
		if end < 0 {
			end = len(text)
		}
		node := m
		for name := range strings.SplitSeq(text[:end], "/") {
			if node[name] == nil {
				node[name] = mask{}
			}
			node = node[name]
		}
		text = text[end:]
		if inner, ok := strings.CutPrefix(text, "("); ok {
			text = node.parse(inner)
		}
		if rest, ok := strings.CutPrefix(text, ")"); ok {
			return rest
		}
		text = strings.TrimPrefix(text, ",")
	}
	return ""
}

func (m mask) prune(value any) {
	if len(m) == 0 {
		return
	}
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			m.prune(item)
		}
	case object:
		for name, child := range v {
			if sub, ok := m[name]; ok {
				sub.prune(child)
			} else if sub, ok := m["*"]; ok {
				sub.prune(child)
			} else {
				delete(v, name)
			}
		}
	}
}

// partial cuts a reply down to the fields that were asked for.
func partial(body []byte, fields string) reply {
	m := mask{}
	var tree object
	if m.parse(fields) != "" || json.Unmarshal(body, &tree) != nil {
		return invalid("fields", fields)
	}
	m.prune(tree)
	return ok(tree)
}
