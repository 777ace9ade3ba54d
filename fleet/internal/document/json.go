package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

func (d *Decoder) parseJSON(text []byte) *Node {
	// A first pass finds syntax errors, whose offsets Token does not give reliably.
	whole := json.NewDecoder(bytes.NewReader(text))
	var value json.RawMessage
	if err := whole.Decode(&value); err != nil {
		line, message := explainJSON(text, err)
		d.add(line, "", "not valid JSON: %s", message)
		return nil
	}
	p := &jsonParser{text: text, tokens: json.NewDecoder(bytes.NewReader(text)), line: 1}
	p.tokens.UseNumber()
	root, err := p.value(0)
	if err != nil {
		d.add(p.line, "", "%v", err)
		return nil
	}
	if rest := bytes.TrimLeft(text[whole.InputOffset():], " \t\n"); len(rest) > 0 {
		d.warnings = append(d.warnings, Problem{
			Line: lineAt(text, len(text)-len(rest)), Message: "the text after the JSON value is ignored: remove it",
		})
	}
	return root
}

func explainJSON(text []byte, err error) (int, string) {
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return lineAt(text, len(bytes.TrimRight(text, "\n"))), "it ends early: close every bracket and quote"
	}
	at := min(max(int(syntax.Offset)-1, 0), len(text)-1)
	before := bytes.TrimRight(text[:at], " \t\n")
	switch c := text[at]; {
	case c == '/' || c == '#':
		return lineAt(text, at), "JSON has no comments: remove this one, or use a .yaml file"
	case (c == '}' || c == ']') && bytes.HasSuffix(before, []byte(",")):
		return lineAt(text, len(before)), "remove the comma after the last item"
	case c == '\'' || bytes.HasPrefix(text[at:], []byte("“")):
		return lineAt(text, at), `use straight double quotes (")`
	case bytes.HasPrefix(text[at:], []byte("\u00a0")):
		return lineAt(text, at), noBreakSpaceFix
	case len(before) == 0:
		return lineAt(text, at), "it does not start with {: if this is YAML, name the file .yaml"
	default:
		return lineAt(text, at), syntax.Error()
	}
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

type jsonParser struct {
	text   []byte
	tokens *json.Decoder
	offset int64
	line   int
}

func (p *jsonParser) next() (json.Token, error) {
	token, err := p.tokens.Token()
	end := p.tokens.InputOffset()
	p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
	p.offset = end
	return token, err
}

func (p *jsonParser) value(depth int) (*Node, error) {
	if depth > maxDepth {
		return nil, errors.New(tooDeep)
	}
	token, err := p.next()
	if err != nil {
		return nil, err
	}
	n := &Node{Line: p.line}
	switch t := token.(type) {
	case nil:
	case string:
		n.Kind, n.Text = Scalar, t
	case json.Delim:
		err = p.children(n, t, depth+1)
	default:
		n.Kind, n.Text, n.Plain = Scalar, fmt.Sprint(t), true
	}
	n.weight += nodeWeight + len(n.Text)
	return n, err
}

func (p *jsonParser) children(n *Node, open json.Delim, depth int) error {
	n.Kind = List
	if open == '{' {
		n.Kind = Map
	}
	for p.tokens.More() {
		first, err := p.value(depth)
		if err != nil {
			return err
		}
		if n.weight += first.weight; n.Kind == List {
			n.Items = append(n.Items, first)
			continue
		}
		value, err := p.value(depth)
		if err != nil {
			return err
		}
		n.weight += value.weight
		n.Entries = append(n.Entries, Entry{Key: first.Text, Line: first.Line, Value: value})
	}
	_, err := p.next()
	return err
}
