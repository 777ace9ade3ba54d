// Package docs_test checks what the README and the manual point to: links, paths,
// tests and Go names. Their commands and configs need the program, and are checked
// in cmd/fleet-manager.
package docs_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

var (
	fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	span  = regexp.MustCompile("`([^`]+)`")
)

// module returns the files of the whole module.
func module() fs.FS { return os.DirFS("..") }

// A page is a Markdown file, named by its path in the module.
type page struct{ path, text string }

func read(t *testing.T, path string) page {
	t.Helper()
	text, err := fs.ReadFile(module(), path)
	if err != nil {
		t.Fatal(err)
	}
	return page{path, string(text)}
}

func pages(t *testing.T) []page {
	t.Helper()
	paths, err := fs.Glob(module(), "docs/*.md")
	if len(paths) == 0 {
		t.Fatalf("found no page: %v", err)
	}
	all := []page{read(t, "README.md")}
	for _, path := range paths {
		all = append(all, read(t, path))
	}
	return all
}

// prose returns the text outside fenced blocks.
func (p page) prose() string { return fence.ReplaceAllString(p.text, "") }

func (p page) blocks(language string) (blocks []string) {
	for _, match := range fence.FindAllStringSubmatch(p.text, -1) {
		if match[1] == language {
			blocks = append(blocks, match[2])
		}
	}
	return blocks
}

// code returns each inline code span, and each line of shell.
func (p page) code() []string {
	return append(captures(span, p.prose()), strings.Split(strings.Join(p.blocks("sh"), ""), "\n")...)
}

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) (groups []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

// The tests find a block by its language, so one in another would go unchecked.
func TestEveryBlockIsOfAKindThatIsChecked(t *testing.T) {
	for _, p := range pages(t) {
		for _, language := range captures(fence, p.text) {
			switch language {
			case "sh", "yaml", "go":
			case "text", "csv", "json": // output
			case "yml":
				if p.path != "docs/plans.md" {
					t.Errorf("%s has a yml block, which means a plan: only those of docs/plans.md are run", p.path)
				}
			default:
				t.Errorf("%s has a block in the language %q", p.path, language)
			}
		}
		if strings.Contains(p.prose(), "```") {
			t.Errorf("%s has a block that is indented or not closed", p.path)
		}
	}
}
