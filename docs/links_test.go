package docs_test

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)]*)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
	modulePath  = regexp.MustCompile(`(?:^|\s)(?:\./)?((?:\.ci|adminapi|bootstrap|cmd|docs|examples|fleet|provider|release)/[\w./-]*)`)
)

// anchors returns the ids that GitHub gives the page's headings.
func (p page) anchors() (ids []string) {
	for _, title := range captures(heading, p.prose()) {
		ids = append(ids, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return ids
}

func exists(name string) bool {
	_, err := fs.Stat(module(), path.Clean(name))
	return err == nil
}

func TestRelativeLinksAndAnchorsResolve(t *testing.T) {
	for _, p := range pages(t) {
		for _, target := range captures(link, p.prose()) {
			if strings.Contains(target, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(target, "#")
			if file == "" {
				file = path.Base(p.path)
			}
			file = path.Join(path.Dir(p.path), file)
			if !exists(file) || anchor != "" && !slices.Contains(read(t, file).anchors(), anchor) {
				t.Errorf("%s links to %s, which does not exist", p.path, target)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	_, table, _ := strings.Cut(read(t, "README.md").text, "\n## Docs\n")
	for _, p := range pages(t)[1:] {
		if !slices.Contains(captures(link, table), p.path) {
			t.Errorf("the README's table lacks %s", p.path)
		}
	}
}

func TestNamedScriptsPackagesAndFilesExist(t *testing.T) {
	for _, p := range pages(t) {
		for _, name := range captures(modulePath, strings.Join(p.code(), "\n")) {
			if !exists(strings.TrimSuffix(name, "...")) {
				t.Errorf("%s names %s, which does not exist", p.path, name)
			}
		}
	}
}
