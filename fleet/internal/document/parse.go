package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Format is a file's syntax.
type Format int

// The formats. YAML includes JSON.
const (
	YAML Format = iota
	JSON
)

// FormatOf picks the format by a file's extension, in any letter case.
func FormatOf(path string) (Format, bool) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json":
		return JSON, true
	case ".yaml", ".yml":
		return YAML, true
	default:
		return YAML, false
	}
}

// ReadFile returns a file's content, or just enough of it for Parse to refuse its
// size. Its error leaves the path to the caller.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	return data, withoutPath(err)
}

func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// Parse reads a document. It returns nil, and records a problem, if there is
// nothing to decode.
func (d *Decoder) Parse(data []byte, format Format) *Node {
	if len(data) > maxSize {
		d.add(0, "", "larger than %d MiB: check that this is the right file", maxSize>>20)
		return nil
	}
	text := ToUTF8(data)
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			const notText = "not UTF-8 or UTF-16 text: save the file as UTF-8"
			if format != JSON {
				d.add(number, "", notText)
				return nil
			}
			// JSON readers have always put U+FFFD in the place of such bytes.
			d.warnings = append(d.warnings, Problem{Line: number, Message: notText})
			break
		}
	}
	conflict := bytes.Index(append([]byte("\n"), text...), []byte("\n<<<<<<< "))
	switch {
	case conflict >= 0:
		d.add(lineAt(text, conflict), "", "a merge conflict starts here: resolve it")
		return nil
	case len(bytes.TrimSpace(text)) == 0:
		d.add(0, "", emptyFile)
		return nil
	case CountValues(text) > maxValues:
		d.add(0, "", "more than about %d keys and values: check that this is the right file, or share settings through defaults", maxValues)
		return nil
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		d.add(lineAt(text, bytes.IndexByte(text, '`')), "", "this is a Markdown code fence: remove it, and the one at the end")
		return nil
	case format == JSON || json.Valid(text):
		// The YAML parser lacks some of JSON, such as escaped surrogate pairs.
		return d.parseJSON(text)
	default:
		return d.parseYAML(text)
	}
}

const (
	emptyFile       = "there are no settings in it"
	noBreakSpaceFix = "this line has a no-break space, as text copied from a web page may: use plain spaces"
)

// ToUTF8 undoes the ways in which editors save text: UTF-16, byte order marks, and
// CRLF or CR line ends.
func ToUTF8(data []byte) []byte {
	if order, ok := utf16Order(data); ok {
		if text, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err == nil {
			data = text
		}
	}
	data = bytes.TrimLeft(data, "\ufeff")
	return bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

// utf16Order recognises UTF-16 by its mark, or by the zero half of a first ASCII
// character.
func utf16Order(b []byte) (unicode.Endianness, bool) {
	switch {
	case len(b) < 2:
		return unicode.LittleEndian, false
	case b[0] == 0xFE && b[1] == 0xFF, b[0] == 0 && b[1] != 0:
		return unicode.BigEndian, true
	default:
		return unicode.LittleEndian, b[0] == 0xFF && b[1] == 0xFE || b[0] != 0 && b[1] == 0
	}
}
